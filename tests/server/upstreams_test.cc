#include "server/conf/client_rules.h"
#include "server/doctor/doctor.h"
#include "server/stats/snapshot.h"
#include "tests/nfs/local/fake_names.h"
#include "tests/server/confs.h"

namespace testing_server {
namespace {

const std::string kServer = "[server]\nlisten = 192.0.2.1, 192.0.2.11, 192.0.2.12\n";
const std::string kTwoAndAnExport = kServer +
                                    "[export /data]\npath = /srv\n"
                                    "[upstream nas1]\nlisten = 192.0.2.11\naddress = a\n"
                                    "clients = 192.0.2.0/24\nread_only = yes\ncache_size = 1G\n"
                                    "[upstream nas2]\nlisten = 192.0.2.12\naddress = b\n"
                                    "[Upstream NAS1]\nclients = 192.0.2.9\nsquash = none\n";

TEST(Upstreams, SectionsOfOneNameShareTheServerAndNotTheRule) {
  const conf::Config config = config_of(kTwoAndAnExport);
  EXPECT_EQ(config.distinct_upstreams().size(), 2U);
  const conf::Upstream& repeated = config.upstreams.at(2);
  EXPECT_EQ(repeated.listen, std::vector{address("192.0.2.11")});
  EXPECT_EQ(repeated.proxy.cache.size_bytes, 1024 * kMiB);
  EXPECT_FALSE(repeated.proxy.policy.read_only);
  EXPECT_EQ(checked(checked(kTwoAndAnExport)), checked(kTwoAndAnExport));
}

TEST(Upstreams, ABareSectionThatIsRepeatedIsStillOneRule) {
  const conf::Config config =
      config_of("[upstream]\naddress = a\nsquash = all\n[pool]\n[upstream]\nclients = *\n");
  ASSERT_EQ(config.upstreams.size(), 1U);
  EXPECT_EQ(config.upstreams[0].proxy.policy.identities.squash, nfs::access::Squash::kAll);
}

TEST(Upstreams, AnOverrideSetsOneOrAll) {
  const conf::Config config =
      config_of(kTwoAndAnExport, {"upstream.secure=yes", "upstream.nas1.cache_size=2G"});
  for (const conf::Upstream& section : config.upstreams) {
    EXPECT_TRUE(section.proxy.policy.secure);
    EXPECT_EQ(section.proxy.cache.size_bytes, section.name == "nas1" ? 2048 * kMiB : 0);
  }
}

TEST(Upstreams, EachMistakeGetsItsLineAndItsCause) {
  const std::string first = kServer + "[upstream a]\naddress = 192.0.2.200\n";
  const std::vector<std::tuple<std::string, int, std::string_view>> mistakes{
      {"[upstream b]\naddress = b", 5, "together with [upstream a]"},
      {"listen = 192.0.2.11\n[upstream b]\naddress = b\nlisten = 192.0.2.11", 8, "already leads"},
      {"listen = 192.0.2.99", 5, "does not listen on 192.0.2.99"},
      {"listen = 0.0.0.0", 5, "single addresses"},
      {"[upstream a]\naddress = other", 6, "a.conf:4 sets another"},
      {"[upstream b]\nlisten = 192.0.2.11", 5, "[upstream b] has no address"},
      {"[upstream b]\nlisten = 192.0.2.11\naddress = 192.0.2.12", 7, "this server itself"},
      {"[upstream nas:/vol]\naddress = b", 5, "cannot name an upstream"},
      {"source_address = nas", 5, "not an address"},
      {"source_address = 2001:db8::1", 5, "cannot reach 192.0.2.200"},
      {"cache_size = 64", 5, "from 1M"},
      {"cache_size = 1G\ncache_trust = 60s", 6, "set read_only = yes"},
      {"read_only = yes\ncache_trust = 60s", 6, "set cache_size"}};
  for (const auto& [more, line, says] : mistakes) {
    const std::vector<std::string> errors = load_text(first + more).errors;
    ASSERT_EQ(errors.size(), 1U) << more << "\n" << conf::join(errors, "\n");
    EXPECT_TRUE(errors[0].starts_with(fmt::format("/conf/a.conf:{}: ", line))) << errors[0];
    EXPECT_TRUE(has(errors[0], says));
  }
}

TEST(Upstreams, WarnsOfWhatCannotWorkAsItIsWritten) {
  const auto warnings = [](std::string override) {
    return conf::join(load_text(kTwoAndAnExport, {std::move(override)}).warnings);
  };
  EXPECT_TRUE(has(warnings("pool.max_size=512M"), "cannot fill in a pool of 512M"));
  EXPECT_FALSE(has(warnings("pool.max_size=2G"), "cannot fill"));
  EXPECT_TRUE(has(warnings("server.listen=192.0.2.11 192.0.2.12"), "left for the exports"));
  EXPECT_TRUE(has(warnings("upstream.nas1.clients=192.0.2.9"), "does not apply to 192.0.2.9"));
}

TEST(Upstreams, CheckSaysWhichRuleAClientGets) {
  const auto text_for = [](std::string_view client) {
    return report::client_text(conf::rules_for_client(config_of(kTwoAndAnExport), address(client),
                                                      false, testing_names::FakeNames()));
  };
  EXPECT_TRUE(has(text_for("192.0.2.8"), "upstream nas1: read-only\n"));
  EXPECT_TRUE(has(text_for("192.0.2.9"), "upstream nas1: read-write\n  it matches the host"));
  EXPECT_TRUE(has(text_for("192.0.2.9"), "upstream nas2: refused\n"));
}

TEST(Upstreams, TheMemoryBoundCountsTheCachesRecords) {
  const auto bound = [](std::vector<std::string> overrides) {
    const conf::Config config =
        conf::resolve_auto(config_of(kTwoAndAnExport, std::move(overrides)), kMachine);
    return conf::Budget::of(config, kMachine).process.total_bytes;
  };
  EXPECT_GT(bound({}), bound({"upstream.cache_size=0"}) + 64 * kMiB);
  EXPECT_GE(bound({"upstream.nas1.cache_trust=60s"}), bound({}) + 256 * kMiB);
}

TEST(Upstreams, DoctorJudgesEachAndSaysWhereToMountIt) {
  const conf::Config config = conf::resolve_auto(config_of(kTwoAndAnExport), kMachine);
  const doctor::Facts facts{
      .machine = kMachine,
      .upstreams = {{.target = "a:2049", .has_version_4 = true, .upstream = "nas1"},
                    {.target = "b:2049", .problem = "b refused", .upstream = "nas2"}}};
  EXPECT_TRUE(
      has(text_of(doctor::diagnose(config, facts)), "FAILED   upstream     nas2: b refused"));
  const std::string mounts = doctor::mount_instructions(config, facts);
  EXPECT_TRUE(has(mounts, " 192.0.2.1:/data "));
  EXPECT_TRUE(has(mounts, "vers=4,proto=tcp,port=2049 192.0.2.11:/EXPORT"));
}

TEST(Upstreams, AdviceNamesTheLimitThatEvicts) {
  stats::Snapshot snapshot{.pool_settings = {.max_size = 64 * kMiB}, .upstreams = {{"nas1"}}};
  nfs::proxy::CacheStats& cache = snapshot.upstreams[0].figures.cache;
  cache = {.size_bytes = 32 * kMiB, .fetched_bytes = 1000 * kMiB, .evictions = 900};
  EXPECT_TRUE(stats::advice_for(snapshot).empty());  // A scan gains nothing from a larger cache.
  cache.refetched_bytes = 500 * kMiB;
  EXPECT_TRUE(has(stats::advice_for(snapshot).at(0),
                  "50% of what clients read from nas1 had been evicted from its cache; raise "
                  "cache_size from 32M to 64M"));
  cache.evictions_for_calls = 800;
  EXPECT_TRUE(has(stats::advice_for(snapshot).at(0), "raise max_size from 64M to 128M"));
}

TEST(Upstreams, MetricsHaveASeriesForEach) {
  const std::string text = stats::prometheus_text(
      {.upstreams = {{"a", "", {.cache = {.hits = 3}}}, {"b", "", {.cache = {.hits = 4}}}}});
  EXPECT_TRUE(has(text,
                  "counter\nnfs_rdma_proxy_upstreams_cache_hits_total{upstream=\"a\"} 3\n"
                  "nfs_rdma_proxy_upstreams_cache_hits_total{upstream=\"b\"} 4\n"));
}

}  // namespace
}  // namespace testing_server
