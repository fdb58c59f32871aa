// Growing, keeping and trimming, for the strategies that keep memory.
#include <chrono>
#include <deque>
#include <random>

#include "tests/rdma/pool/fixture.h"

namespace rdmapool::testing {
namespace {

using std::chrono::milliseconds;

std::chrono::steady_clock::time_point at(int ms) {
  return std::chrono::steady_clock::time_point(milliseconds(ms));
}

using Limits = StrategyTest;
INSTANTIATE_TEST_SUITE_P(, Limits, kPoolingStrategies, strategy_name);

TEST_P(Limits, IdleRegionsStayForTheTrimDelay) {
  start("max_unused=0,trim_delay=1s");
  const ParkedThread other([this] { take_many(10, 500 * kKiB); });
  take_many(100, 100);
  const size_t grown = device->bytes();
  ASSERT_GT(grown, 0);
  EXPECT_TRUE(pool->tick(at(0)));
  EXPECT_TRUE(pool->tick(at(999)));
  EXPECT_EQ(pool->stats().unused_bytes, grown);
  EXPECT_FALSE(pool->tick(at(1000)));
  EXPECT_EQ(device->bytes(), 0);
}

TEST_P(Limits, UsingARegionRestartsItsDelay) {
  start("max_unused=0,trim_delay=1s");
  for (int ms = 0; ms <= 3000; ms += 500) {
    take(100);
    EXPECT_TRUE(pool->tick(at(ms)));
  }
  EXPECT_EQ(pool->stats().registrations, 1);
}

TEST_P(Limits, TicksKeepWhatMaxUnusedAllows) {
  start("max_unused=8M,trim_delay=1s");
  take_many(40, 500 * kKiB);
  EXPECT_TRUE(pool->tick(at(0)));
  EXPECT_FALSE(pool->tick(at(1000)));
  EXPECT_LE(device->bytes(), 8 * kMiB);
  EXPECT_GE(device->bytes(), 4 * kMiB);
}

TEST_P(Limits, CachesCannotHideIdleRegionsFromMaxUnused) {
  start("max_unused=8M");
  auto live = take_many(4000, 16 * kKiB);
  std::shuffle(live.begin(), live.end(), std::mt19937(1));
  live.clear();
  EXPECT_LE(device->bytes(), 8 * kMiB);
}

TEST_P(Limits, PreallocatedMemoryIsUsedAndKept) {
  start("preallocate=8M,max_unused=0");
  EXPECT_EQ(device->bytes(), 8 * kMiB);
  const uint64_t registrations = pool->stats().registrations;
  take_many(8, 512 * kKiB);
  EXPECT_EQ(pool->stats().registrations, registrations);
  take_many(40, 512 * kKiB);
  EXPECT_FALSE(pool->tick());
  EXPECT_GE(device->bytes(), 8 * kMiB);
  EXPECT_LT(device->bytes(), 12 * kMiB);
  pool->trim();
  EXPECT_EQ(device->bytes(), 0);
}

TEST_P(Limits, LimitsChangeInUse) {
  start();
  auto live = take_many(40, 500 * kKiB);
  change("max_size=4M");
  EXPECT_TRUE(
      fails_with(pool->allocate(3 * kMiB, {.partition = must(pool->add_partition({}))}), ENOMEM));
  live.clear();
  EXPECT_LE(device->bytes(), 4 * kMiB);
  change("max_size=64M,preallocate=16M");
  EXPECT_GE(device->bytes(), 16 * kMiB);
  change("preallocate=0,max_unused=0");
  EXPECT_EQ(device->bytes(), 0);

  PoolSettings other = pool->settings();
  other.region_size = 2 * kMiB;
  EXPECT_TRUE(fails_with(pool->reconfigure(other), EINVAL, "region_size"));
}

TEST_P(Limits, AWarmPoolUsesNeitherTheHeapNorTheDevice) {
  start("trim_delay=1s");
  const auto cycle = [this] {
    for (size_t bytes = 1; bytes < 2 * kMiB; bytes += bytes / 3 + 1) take(bytes);
    take(2 * kMiB);
    pool->tick();
  };
  cycle();
  cycle();
  const uint64_t registrations = pool->stats().registrations;
  const size_t allocations = heap_allocations();
  for (int round = 0; round < 20; ++round) cycle();
  EXPECT_EQ(heap_allocations(), allocations);
  EXPECT_EQ(pool->stats().registrations, registrations);
}

TEST_P(Limits, ThreadCachesAreBounded) {
  start("thread_cache=256K");
  std::vector<std::vector<Buffer>> live;
  for (const size_t bytes : {100, 4096, 65536, 200000}) live.push_back(take_many(100, bytes));
  live.clear();
  EXPECT_GT(pool->stats().cached_bytes, 0);
  // The thread's own, and as much in the depot.
  EXPECT_LE(pool->stats().cached_bytes, 2 * 256 * kKiB);
}

using Fit = PoolTest;

TEST_F(Fit, EveryRegionOfASmallPoolHoldsAWholeBuffer) {
  start("max_size=8M,trim_delay=1s");
  std::deque<ParkedThread> others;
  for (const size_t bytes : {size_t{100}, 200 * kKiB, kMiB}) {
    others.emplace_back([&] { take_many(4, bytes); });
  }
  EXPECT_EQ(fill(kMiB).size(), 8);
}

TEST_F(Fit, FreedNeighboursMergeOnBothSides) {
  start();
  auto quarters = take_many(4, 256 * kKiB);
  for (const int index : {0, 2, 1, 3}) quarters[index].reset();
  take(kMiB);
  EXPECT_EQ(pool->stats().registrations, 1);
}

TEST_F(Fit, RegionsAreRoundedUpToRegionSize) {
  start("region_size=192K");
  for (const size_t bytes : {size_t{1}, 192 * kKiB + 1, 576 * kKiB, 3 * kMiB + 1}) {
    const size_t regions = (bytes + 192 * kKiB - 1) / (192 * kKiB);
    EXPECT_EQ(device->covering(take(bytes).bytes()).memory.size(), regions * 192 * kKiB);
  }
}

TEST_F(Fit, AtTheCapSizesAreNotRoundedUp) {
  start("max_size=8M");
  const auto whole = take_many(7, kMiB);
  const Buffer most = take(640 * kKiB);
  const Buffer some = take(96 * kKiB);
  EXPECT_TRUE(pool->allocate(288 * kKiB).ok());
}

TEST_F(Fit, StatisticsShowFragmentation) {
  start("thread_cache=0");
  auto quarters = take_many(4, 256 * kKiB);
  take(2 * kMiB);
  quarters[0].reset();
  quarters[2].reset();
  const PoolStats stats = pool->stats();
  EXPECT_EQ(stats.in_use_bytes, 512 * kKiB);
  EXPECT_EQ(stats.free_bytes, 512 * kKiB);
  EXPECT_EQ(stats.unused_bytes, 2 * kMiB);
  EXPECT_DOUBLE_EQ(stats.fragmentation, 0.5);
  pool->trim();
  EXPECT_EQ(pool->stats().largest_free_bytes, 256 * kKiB);
}

TEST_F(Fit, MixedSizesNeedAtMostThreeTenthsMoreThanIsLive) {
  start();
  std::mt19937 random(1);
  const auto between = [&](size_t least, size_t most) { return least + random() % (most - least); };
  std::vector<Buffer> live(256);
  size_t live_bytes = 0;
  size_t peak_live_bytes = 0;
  for (int step = 0; step < 50000; ++step) {
    Buffer& slot = live[random() % live.size()];
    live_bytes -= slot.size();
    slot.reset();
    const size_t tenth = random() % 10;
    slot = must(pool->allocate(tenth < 5   ? between(128, kKiB)
                               : tenth < 8 ? between(4 * kKiB, 64 * kKiB)
                                           : between(128 * kKiB, kMiB)));
    peak_live_bytes = std::max(peak_live_bytes, live_bytes += slot.size());
  }
  EXPECT_LE(pool->stats().peak_registered_bytes, peak_live_bytes * 13 / 10);
}

TEST_F(Fit, OnlyMultiplesOfAHugePageAreOnHugePages) {
  start("huge_pages=transparent");
  const Buffer plain = take(3 * kMiB);
  const Buffer huge = take(4 * kMiB);
  EXPECT_EQ(pool->regions()[0].pages, PageKind::kPlain);
  EXPECT_NE(pool->regions()[1].pages, PageKind::kHugetlb);
  EXPECT_EQ(number(huge.data()) % (2 * kMiB), 0);
}

TEST_F(Fit, TheHugetlbFlagGoesOnlyWithHugetlbPages) {
  start("huge_pages=off", Access::kOnDemand | Access::kHugetlb);
  EXPECT_EQ(device->covering(take(2 * kMiB).bytes()).access, Access::kOnDemand);
}

TEST_F(Fit, AccessThatAPoolCannotHaveIsRefused) {
  EXPECT_TRUE(fails_with(Pool::create({}, Access::kZeroBased), EINVAL, "zero-based"));
  EXPECT_TRUE(fails_with(Pool::create({}, Access::kRemoteWrite), EINVAL, "local write"));
}

TEST_F(Fit, DevicesAndPartitionsAreBounded) {
  start();
  for (size_t count = 1; count < kMaxDevices; ++count) must(pool->attach(device));
  EXPECT_TRUE(fails_with(pool->attach(device), ENOSPC, "16 devices"));
  for (size_t count = 1; count < kMaxPartitions; ++count) must(pool->add_partition({}));
  EXPECT_TRUE(fails_with(pool->add_partition({}), ENOSPC, "64 partitions"));
}

using Buddy = PoolTest;

TEST_F(Buddy, ReservationsDoubleWithinTheCap) {
  start("strategy=buddy,max_size=21M");
  const auto live = fill(kMiB);
  std::vector<size_t> sizes;
  for (const RegionInfo& region : pool->regions()) sizes.push_back(region.size_bytes / kMiB);
  EXPECT_EQ(sizes, (std::vector<size_t>{2, 2, 4, 8, 4, 1}));
}

TEST_F(Buddy, SizesArePowersOfTwoUpTo16MiB) {
  start("strategy=buddy");
  const std::pair<size_t, size_t> cases[] = {
      {1, 64}, {65, 128}, {9 * kMiB, 16 * kMiB}, {17 * kMiB, 17 * kMiB}};
  for (const auto& [asked, given] : cases) {
    const Buffer buffer = take(asked);
    EXPECT_EQ(pool->stats().in_use_bytes, given);
  }
}

TEST_P(Limits, ARegionWhoseKeysOutliveADetachIsGivenUpOnceIdle) {
  start("thread_cache=0");
  const auto other = std::make_shared<FakeRegistrar>();
  other->keys_stay_valid = true;
  const DeviceId id = must(pool->attach(other));
  Buffer live = take(kMiB);
  take(8 * kMiB);
  const std::vector<RegionInfo> before = pool->regions();
  ASSERT_EQ(before.size(), 2);
  pool->detach(id);
  EXPECT_EQ(pool->stats().regions, 1);
  live.reset();
  EXPECT_EQ(pool->stats().regions, 0);
  const Buffer next = take(kMiB);
  for (const RegionInfo& old : before) {
    EXPECT_GE(number(next.data()) - number(old.address), old.size_bytes);
  }
}

TEST_F(Fit, ARegistrarsExceptionIsAnError) {
  struct Throwing final : Registrar {
    Result<Registration> register_region(std::span<std::byte> /*memory*/,
                                         Access /*access*/) override {
      throw std::runtime_error("no device");
    }
    bool deregister_region(const Registration& /*registration*/) noexcept override { return true; }
  };
  start();
  const DeviceId id = must(pool->attach(std::make_shared<Throwing>()));
  EXPECT_TRUE(fails_with(pool->allocate(100), EIO, "threw"));
  pool->detach(id);
  EXPECT_TRUE(pool->allocate(100).ok());
}

}  // namespace
}  // namespace rdmapool::testing
