#include "server/run/metrics.h"
#include "server/stats/snapshot.h"
#include "tests/server/confs.h"

namespace testing_server {
namespace {

stats::Snapshot quiet_snapshot() {
  return {.uptime_seconds = 100,
          .pool_settings = {.max_unused = 4 * kMiB, .max_size = 64 * kMiB},
          .pool = {.peak_registered_bytes = 32 * kMiB, .registrations = 32, .deregistrations = 28}};
}

std::string advice(const stats::Snapshot& snapshot) {
  return conf::join(stats::advice_for(snapshot));
}

TEST(Advice, OneBurstCallsForNone) { EXPECT_EQ(advice(quiet_snapshot()), ""); }

TEST(Advice, NamesTheSettingToChange) {
  stats::Snapshot waiting = quiet_snapshot();
  waiting.memory.waits = 500;
  EXPECT_TRUE(has(advice(waiting), "raise max_size from 64M to 128M"));
  waiting.pool.refused_registrations = 3;
  EXPECT_TRUE(has(advice(waiting), "raise the lock limit"));
  EXPECT_FALSE(has(advice(waiting), "raise max_size"));

  stats::Snapshot churning = quiet_snapshot();
  churning.pool.deregistrations = 5000;
  EXPECT_TRUE(has(advice(churning), "raise max_unused from 4M to 32M"));
  churning.pool_settings.strategy = rdmapool::Strategy::kDirect;
  EXPECT_TRUE(has(advice(churning), "strategy = fit"));
  churning.uptime_seconds = 86400;
  EXPECT_EQ(advice(churning), "");

  stats::Snapshot crowded = quiet_snapshot();
  crowded.memory.queue_bytes = 16 * kMiB;
  EXPECT_TRUE(has(advice(crowded), "lower credits"));
}

TEST(Stats, PercentilesAreBucketBounds) {
  stats::Procedure procedure;
  EXPECT_EQ(procedure.microseconds_at(0.5), 0U);
  procedure.latency[3] = 98;
  procedure.latency[10] = 2;
  EXPECT_EQ(procedure.microseconds_at(0.5), 8U);
  EXPECT_EQ(procedure.microseconds_at(0.99), 1024U);
}

TEST(StatsTable, DrawsEachRegion) {
  stats::Snapshot snapshot = quiet_snapshot();
  snapshot.regions = {{.size_bytes = kMiB, .in_use_bytes = kMiB},
                      {.size_bytes = kMiB, .in_use_bytes = kMiB / 2},
                      {.size_bytes = kMiB, .in_use_bytes = 64},
                      {.size_bytes = kMiB}};
  EXPECT_TRUE(has(*report::stats_table(report::stats_json(snapshot)), "[#50.]"));
  snapshot.regions->assign(1000, {.size_bytes = kMiB});
  EXPECT_TRUE(has(*report::stats_table(report::stats_json(snapshot)), "1000, 2 to a mark"));
}

TEST(StatsTable, RatesCoverTheTimeSinceTheEarlierReport) {
  stats::Snapshot snapshot = quiet_snapshot();
  const std::string earlier = report::stats_json(snapshot);
  snapshot.uptime_seconds += 2;
  snapshot.pool.registrations += 19;
  const std::string now = report::stats_json(snapshot);
  EXPECT_TRUE(has(*report::stats_table(now, earlier), "51 registrations (9.5/s)"));
  EXPECT_TRUE(has(*report::stats_table(now), "51 registrations (0.5/s)"));
  EXPECT_TRUE(has(*report::stats_table(earlier, now), "32 registrations (0.3/s)"));  // A restart.
}

TEST(StatsTable, TextStaysText) {
  stats::Snapshot snapshot = quiet_snapshot();
  snapshot.listeners.push_back({"rdma", "nfs", address("192.0.2.1"), false, "a\x1b[2J\n\"\xff"});
  EXPECT_TRUE(
      has(*report::stats_table(report::stats_json(snapshot)), "waiting   a\\x1b[2J\\x0a\""));
  EXPECT_FALSE(report::stats_table("{\"pool\": "));
  EXPECT_TRUE(report::stats_table(R"({"pool": 3, "clients": "x", "procedures": {"a": [1]}})"));
}

TEST(Scrape, OnlyGetAndHeadOfMetricsAreServed) {
  const auto answer = [](std::string_view request) {
    return run::answer_scrape(request, [] { return std::string("up 1\n"); });
  };
  EXPECT_TRUE(answer("GET /metrics?x=1 HTTP/1.1\r\n\r\n").ends_with("\r\n\r\nup 1\n"));
  EXPECT_TRUE(has(answer("HEAD /metrics HTTP/1.1\r\n\r\n"), "Content-Length: 5\r\n"));
  EXPECT_TRUE(answer("HEAD /metrics HTTP/1.1\r\n\r\n").ends_with("\r\n\r\n"));
  EXPECT_TRUE(answer("GET /metricsx HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 404"));
  EXPECT_TRUE(answer("POST /metrics HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 405"));
}

}  // namespace
}  // namespace testing_server
