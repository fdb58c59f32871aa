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
  EXPECT_EQ(config.pool.max_size, 6 * kMiB);
  EXPECT_EQ(budget.lock_limit_bytes, 8 * kMiB);
  EXPECT_EQ(budget.shared_connections, 15U);
  EXPECT_LE(config.server.workers * budget.connection_bytes, budget.queue_bytes);
  EXPECT_EQ(budget.largest_calls_per_client, 3U);
}

TEST(Sizing, AutoGrowsToHoldPreallocateWithinSevenEighthsOfTheLockLimit) {
  const conf::Machine machine{
      .processors = 2, .rdma_devices = 1, .memory = {8 * kMiB, 8192 * kMiB}};
  for (const char* text : {"[pool]\npreallocate = 7M", "[pool]\npreallocate = 8M"}) {
    EXPECT_EQ(conf::resolve_auto(config_of(text), machine).pool.max_size, 7 * kMiB) << text;
  }
}

TEST(Sizing, AutoLeavesACardRoomForTheQueuesOfEveryConnectionThatItPromises) {
  for (const size_t limit : {8 * kMiB, 11 * kMiB + 4096, 64 * kMiB, 1000 * kMiB}) {
    for (const unsigned devices : {1U, 2U}) {
      const conf::Machine machine{.rdma_devices = devices, .memory = {limit, 65536 * kMiB}};
      const conf::Config config = conf::resolve_auto(config_of("[server]\nlisten = *"), machine);
      const auto budget = conf::Budget::of(config, machine);
      const size_t connections = std::max(budget.connections, budget.shared_connections);
      EXPECT_GE(connections, 16 - devices) << limit;
      EXPECT_LE(devices * config.pool.max_size + connections * (128 << 10),
                budget.lock_limit_bytes);
      EXPECT_LE(budget.lock_limit_bytes, limit);
    }
  }
}

TEST(Sizing, FewConnectionsLeaveThePoolMoreOfTheLockLimit) {
  const conf::Machine machine{.rdma_devices = 1, .memory = {64 * kMiB, 8192 * kMiB}};
  EXPECT_EQ(conf::resolve_auto(config_of(""), machine).pool.max_size, 48 * kMiB);
  EXPECT_EQ(conf::resolve_auto(config_of("", {"server.max_connections=8"}), machine).pool.max_size,
            56 * kMiB);
}

TEST(Sizing, PreallocationThatCannotFitKeepsTheServerFromStarting) {
  const auto obstacles = [](std::string_view size, std::optional<size_t> lock_limit) {
    const conf::Source source{
        .directory = "/",
        .overrides = {"server.listen=*", "pool.max_size=8G",
                      fmt::format("pool.preallocate={}", size)},
        .machine = conf::Machine{.rdma_devices = 1, .memory = {lock_limit, 1024 * kMiB}}};
    return conf::join(conf::parse("", source).obstacles);
  };
  EXPECT_EQ(obstacles("896M", {}), "");
  EXPECT_TRUE(has(obstacles("4G", {}), "4G does not fit in memory, which has room for 896M"));
  EXPECT_TRUE(has(obstacles("65M", 64 * kMiB), "more than the lock limit of 64M"));
}

TEST(RdmaKeys, TakeTheCardsCodeOrATime) {
  const auto timeout_of = [](std::string_view text) {
    return config_of(fmt::format("[rdma]\nack_timeout = {}", text)).rdma.ack_timeout;
  };
  EXPECT_EQ(timeout_of("auto"), std::nullopt);
  EXPECT_EQ(timeout_of("14"), 14);
  EXPECT_EQ(timeout_of("67ms"), 14);
  EXPECT_EQ(timeout_of("68 ms"), 15);
  EXPECT_EQ(timeout_of("2s"), 19);
  EXPECT_EQ(config_of("[rdma]\ntos = 0").rdma.tos, 0);
  for (const char* bad :
       {"ack_timeout=0", "ack_timeout=32", "ack_timeout=9h", "tos=256", "tos=x"}) {
    EXPECT_TRUE(has(conf::join(load_text("", {fmt::format("rdma.{}", bad)}).errors), "or auto"));
  }
}

TEST(RdmaKeys, BusyPollIsATimeWithItsUnit) {
  const auto microseconds_of = [](std::string_view text) {
    return config_of(fmt::format("[rdma]\nbusy_poll = {}", text)).rdma.busy_poll.count();
  };
  EXPECT_EQ(config_of("").rdma.busy_poll.count(), 0);
  for (const char* off : {"0", "off", "No", "0us", "0s"}) EXPECT_EQ(microseconds_of(off), 0) << off;
  for (const char* text : {"50us", "50 us", "50US", "50µs", "50usec # short"}) {
    EXPECT_EQ(microseconds_of(text), 50) << text;
  }
  EXPECT_EQ(microseconds_of("2ms"), 2000);
  EXPECT_EQ(microseconds_of("1s"), 1000000);
  for (const char* bad : {"50", "1", "yes", "2s", "1000001us", "-5us", "us"}) {
    const auto errors = load_text("", {fmt::format("rdma.busy_poll={}", bad)}).errors;
    EXPECT_TRUE(has(conf::join(errors), "such as 50us")) << bad;
  }
}

TEST(Sizing, TheLockLimitCountsEachWorkersCompletionQueueOnEachDevice) {
  const conf::Machine machine{.rdma_devices = 2, .memory = {{}, 8192 * kMiB}};
  const auto needed = [&](std::string_view workers) {
    const conf::Config config = config_of("[server]\nmax_connections = 64\n[pool]\nmax_size = 256M",
                                          {std::string(workers)});
    return conf::Budget::of(conf::resolve_auto(config, machine), machine).lock_limit_bytes;
  };
  EXPECT_EQ(needed("server.workers=17") - needed("server.workers=1"), 16 * 2 * (64 << 10));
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
  EXPECT_TRUE(has(text, "LimitMEMLOCK=127M"));
}

}  // namespace
}  // namespace testing_server
