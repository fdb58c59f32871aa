#include "tests/server/confs.h"

namespace testing_server {
namespace {

TEST(Sizing, TheSmallestCapThatIsNamedWorksAndOneRegionLessDoesNot) {
  for (const char* setting : {"pool.region_size=64K", "pool.region_size=1M", "pool.region_size=16M",
                              "rdma.credits=1024", "rdma.inline_size=64K"}) {
    const conf::Config config = config_of("", {setting});
    const size_t smallest = conf::smallest_max_size(config);
    const auto cap = [](size_t bytes) { return fmt::format("pool.max_size={}", bytes); };
    const auto budget = conf::Budget::of(
        conf::resolve_auto(config_of("", {setting, cap(smallest)}), kMachine), kMachine);
    EXPECT_GE(budget.connections, 1U) << setting;
    EXPECT_GE(budget.largest_calls_per_client, 1U) << setting;
    EXPECT_TRUE(
        has(conf::join(load_text("", {setting, cap(smallest - config.pool.region_size)}).errors),
            "works is " + rdmapool::format_size(smallest)));
  }
}

TEST(Sizing, AutoFitsAnOrdinaryUsersLockLimit) {
  const conf::Machine machine{
      .processors = 64, .rdma_devices = 1, .memory = {8 * kMiB, 8192 * kMiB}};
  const conf::Config config = conf::resolve_auto(config_of("[server]\nlisten = *"), machine);
  const auto budget = conf::Budget::of(config, machine);
  EXPECT_EQ(config.pool.max_size, 7 * kMiB);
  EXPECT_EQ(budget.lock_limit_bytes, 8 * kMiB);
  EXPECT_LE(config.server.workers * budget.connection_bytes, budget.queue_bytes);
  EXPECT_GE(budget.largest_calls_per_client, 4U);
}

TEST(Sizing, WithoutRdmaTheLockLimitDoesNotMatter) {
  const conf::Machine machine{.processors = 8, .memory = {kMiB / 16, 5000 * kMiB}};
  const conf::Config config = conf::resolve_auto(config_of("[server]\nrdma = off"), machine);
  EXPECT_EQ(config.pool.max_size, 2048 * kMiB);
  EXPECT_EQ(config.server.workers, 8U);
  EXPECT_EQ(conf::Budget::of(config, machine).lock_limit_bytes, 0U);
}

TEST(Sizing, CheckPrintsTheBudget) {
  const std::string text = checked("[pool]\nmax_size = 64M");
  EXPECT_TRUE(has(text, "up to 1.0 MiB: 48 at once, 36 from one client"));
  EXPECT_TRUE(has(text, "280.0 KiB, or 80.0 KiB once half is spent: 132 connections"));
  EXPECT_TRUE(has(text, "LimitMEMLOCK=74M"));
}

}  // namespace
}  // namespace testing_server
