#include "server/stats/snapshot.h"
#include "tests/server/confs.h"

namespace testing_server {
namespace {

TEST(StuckExports, AreNamedInEveryReport) {
  stats::Snapshot snapshot{.exports = nfs::local::ExportStats{.served = 2}};
  EXPECT_FALSE(has(*report::stats_table(report::stats_json(snapshot)), "Stuck"));
  EXPECT_TRUE(has(stats::prometheus_text(snapshot), "\nnfs_rdma_proxy_exports_stuck 0\n"));

  snapshot.exports->stuck.push_back({.name = "/a\"b", .seconds = 4.5, .calls = 28});
  const std::string json = report::stats_json(snapshot);
  EXPECT_TRUE(has(json, "\"stuck_exports\""));
  EXPECT_TRUE(has(*report::stats_table(json),
                  "export /a\"b has not answered for 4.5 s, and holds 28 calls"));
  const std::string metrics = stats::prometheus_text(snapshot);
  EXPECT_TRUE(has(metrics, "\nnfs_rdma_proxy_exports_stuck 1\n"));
  EXPECT_TRUE(has(metrics, "\nnfs_rdma_proxy_export_stuck_seconds{export=\"/a\\\"b\"} 4.5\n"));
}

TEST(UnavailableExports, AreNamedInEveryReport) {
  stats::Snapshot snapshot{.exports = nfs::local::ExportStats{.served = 2}};
  EXPECT_FALSE(has(*report::stats_table(report::stats_json(snapshot)), "Waiting  "));
  EXPECT_TRUE(has(stats::prometheus_text(snapshot), "\nnfs_rdma_proxy_exports_unavailable 0\n"));

  snapshot.exports->unavailable.push_back({.name = "/a\"b", .problem = "it has\nno disk"});
  const std::string json = report::stats_json(snapshot);
  EXPECT_TRUE(has(json, "\"unavailable_exports\""));
  EXPECT_TRUE(has(*report::stats_table(json), "Waiting   it has\\x0ano disk\n"));
  const std::string metrics = stats::prometheus_text(snapshot);
  EXPECT_TRUE(has(metrics, "\nnfs_rdma_proxy_exports_unavailable 1\n"));
  EXPECT_TRUE(has(metrics, "\nnfs_rdma_proxy_export_unavailable{export=\"/a\\\"b\"} 1\n"));
}

}  // namespace
}  // namespace testing_server
