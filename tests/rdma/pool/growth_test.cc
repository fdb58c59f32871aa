// How large regions are, who may use them, and what goes on while one is registered.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <latch>
#include <thread>

#include "tests/rdma/pool/fixture.h"

namespace rdmapool::testing {
namespace {

using Growth = PoolTest;

TEST_F(Growth, ASmallPoolGrowsByRegionSize) {
  start();
  const auto live = take_many(16 * 8, 128 * kKiB);
  for (const RegionInfo& region : pool->regions()) EXPECT_EQ(region.size_bytes, kMiB);
}

// The sanitizers would need an eighth of that for their shadow, or more.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST_F(Growth, SixtyFourGibibytesFitACardWith2048Regions) {
  for (const char* settings : {"max_size=64G", "max_size=64G,max_unused=0"}) {
    device->limit_regions = 2048;
    start(std::string(settings) + ",huge_pages=transparent");
    EXPECT_EQ(fill(kMiB).size(), 64 * 1024) << settings;
    EXPECT_EQ(pool->stats().refused_registrations, 0);
    pool.reset();
  }
}
#endif

TEST_F(Growth, RegionsGrowToWholeHugePagesWithinACap) {
  start("max_size=2G,huge_pages=transparent");
  const auto live = take_many(1200, kMiB);
  size_t largest_bytes = 0;
  for (const RegionInfo& region : pool->regions()) {
    largest_bytes = std::max(largest_bytes, region.size_bytes);
    if (region.size_bytes == kMiB) continue;
    EXPECT_EQ((region.size_bytes | number(region.address)) % (2 * kMiB), 0);
  }
  EXPECT_EQ(largest_bytes, 64 * kMiB);
}

TEST_F(Growth, APowerOfTwoAndAHeaderWasteLittle) {
  struct Case {
    const char* settings;
    size_t bytes;
    size_t count;
  };
  for (const auto [settings, bytes, count] :
       {Case{"", 512 * kKiB + 160, 128}, Case{"", kMiB + 160, 128}, Case{"", 2 * kMiB + 160, 64},
        Case{"", 64 * kKiB + 160, 512}, Case{"page_align=no", 4 * kKiB + 40, 4096},
        Case{"page_align=no", 8 * kKiB + 40, 2048}}) {
    start(settings);
    auto live = take_many(count, bytes);
    for (size_t step = 0; step < 20000; ++step) {
      Buffer& slot = live[step * 7 % count];
      slot.reset();
      slot = take(bytes);
    }
    EXPECT_LE(pool->stats().peak_registered_bytes, count * bytes * 13 / 10) << bytes;
    pool.reset();
  }
}

TEST_F(Growth, WithoutPageAlignEverySizeStillHasItsOwnBytes) {
  start("page_align=no");
  std::vector<Buffer> live;
  for (int round = 0; round < 2; ++round) {
    live.clear();
    for (size_t bytes = 4000; bytes < 3 * kMiB; bytes += bytes / 40) {
      Buffer buffer = must(pool->allocate(bytes));
      for (const Buffer& other : live) ASSERT_FALSE(overlap(buffer, other)) << bytes;
      live.push_back(std::move(buffer));
    }
  }
  EXPECT_EQ(number(take(5000, {.alignment = 4096}).data()) % 4096, 0);
}

TEST_F(Growth, RoundSizesAreCachedUpTo16MiBAndOthersAreNotRoundedUp) {
  start();
  for (const size_t bytes : {4 * kMiB, 16 * kMiB - 100, 4 * kMiB + 4096, 15 * kMiB}) {
    pool->trim();
    const bool is_round = bytes == 4 * kMiB || bytes > 15 * kMiB;
    EXPECT_LT(device->covering(take(bytes).bytes()).memory.size(), bytes + kMiB);
    EXPECT_EQ(pool->stats().cached_bytes >= bytes, is_round) << bytes;
  }
}

TEST_F(Growth, ASmallBufferLeavesALargeIdleRegionAlone) {
  for (const char* settings : {"max_size=100M", "max_size=65M"}) {
    for (const size_t bytes : {size_t{64}, 256 * kKiB}) {
      start(settings);
      take(64 * kMiB);
      const Buffer small = take(bytes);
      EXPECT_TRUE(pool->allocate(64 * kMiB).ok());
      pool->trim();
      EXPECT_EQ(device->bytes(), kMiB);
      pool.reset();
    }
  }
}

TEST_F(Growth, SmallBuffersMadeDuringABurstDoNotHoldItsRegions) {
  start();
  std::vector<Buffer> burst;
  std::vector<Buffer> lasting;
  burst.reserve(600);
  for (int step = 0; step < 600; ++step) {
    burst.push_back(take(900 * kKiB));
    if (step > 100) lasting.push_back(take(16 * kKiB));
  }
  burst.clear();
  pool->trim();
  EXPECT_LE(device->bytes(), 2 * lasting.size() * 16 * kKiB);
}

TEST_F(Growth, AtTheCapASmallBufferTakesAnyGap) {
  start("max_size=20M");
  const Buffer large = take(19 * kMiB + 1);
  EXPECT_TRUE(pool->allocate(64).ok());
}

TEST_F(Growth, AGapThatFitsIsFoundBehindManyThatDoNot) {
  start("thread_cache=0,region_size=16M");
  auto live = take_many(2000, 2048);
  std::byte* const fitting = live[1].data();
  for (const size_t index : {1, 2}) live[index].reset();
  for (size_t index = 4; index + 1 < live.size(); index += 2) live[index].reset();
  EXPECT_EQ(take(2048 + 64).data(), fitting);
}

using Preallocation = StrategyTest;
INSTANTIATE_TEST_SUITE_P(, Preallocation, kPoolingStrategies, strategy_name);

TEST_P(Preallocation, ServesAnySizeThatFits) {
  start("preallocate=128M");
  const uint64_t registrations = pool->stats().registrations;
  for (int round = 0; round < 2; ++round) {
    const Buffer small = take(100);
    const Buffer medium = take(3 * kMiB);
    const Buffer large = take(strategy == Strategy::kFit ? 120 * kMiB : 60 * kMiB);
  }
  EXPECT_EQ(pool->stats().registrations, registrations);
}

TEST_P(Preallocation, LeavesOtherPartitionsRoom) {
  start("preallocate=32M,max_size=32M");
  const Partition other = must(pool->add_partition({}));
  EXPECT_EQ(device->bytes(), 32 * kMiB);
  const Buffer first = take(100);
  const Buffer second = take(4 * kMiB, {.partition = other});
  EXPECT_GE(device->bytes(), 30 * kMiB);
}

TEST_P(Preallocation, ShrinksWithItsSetting) {
  start("preallocate=32M,max_unused=0");
  change("preallocate=8M");
  EXPECT_EQ(device->bytes(), 8 * kMiB);
  const Buffer live = take(100);
  change("preallocate=4M");
  EXPECT_EQ(device->bytes(), 8 * kMiB);
}

TEST_F(Growth, NoPreallocatedRegionIsOverAGibibyte) {
  const auto plain = must(Pool::create({.max_size = 4096 * kMiB, .preallocate = 1025 * kMiB}));
  EXPECT_EQ(plain->stats().largest_free_bytes, 1024 * kMiB);
}

TEST_F(Growth, PreallocatedMemoryIsDividedForADeviceThatNeedsThat) {
  device->limit_one_region = 70 * kMiB;
  start("preallocate=120M");
  EXPECT_EQ(device->bytes(), 120 * kMiB);
  EXPECT_EQ(device->regions(), 2);
}

TEST_F(Growth, MuchPreallocatedMemoryIsFaultedInBeforeItIsRegistered) {
  size_t resident_bytes = 0;
  device->on_register = [&](const FakeRegistrar::Entry& entry) {
    std::vector<unsigned char> pages(entry.memory.size() / 4096);
    ASSERT_EQ(mincore(entry.memory.data(), entry.memory.size(), pages.data()), 0);
    for (const unsigned char page : pages) resident_bytes += (page & 1) * size_t{4096};
  };
  start("preallocate=258M");
  EXPECT_EQ(resident_bytes, 258 * kMiB);
}

// The device stops in the middle of one call, while the test uses the pool.
class SlowDevice : public StrategyTest {
 protected:
  void during(std::function<void(const FakeRegistrar::Entry&)>& hook,
              const std::function<void()>& slow_call, const std::function<void()>& meanwhile) {
    std::latch inside(1);
    std::latch may_go_on(1);
    bool first = true;
    hook = [&](const FakeRegistrar::Entry& /*entry*/) {
      if (!std::exchange(first, false)) return;
      inside.count_down();
      may_go_on.wait();
    };
    std::jthread slow(slow_call);
    inside.wait();
    auto other = std::async(std::launch::async, meanwhile);
    EXPECT_EQ(other.wait_for(std::chrono::seconds(30)), std::future_status::ready);
    may_go_on.count_down();
    other.get();
    slow.join();
    hook = nullptr;
  }

  void use_the_pool() {
    for (const size_t bytes : {size_t{100}, 20 * kKiB}) take_many(3, bytes);
    take(100, {.alignment = 8192});
    EXPECT_TRUE(adds_up(pool->stats()));
    pool->tick();
  }
};
INSTANTIATE_TEST_SUITE_P(, SlowDevice, kPoolingStrategies, strategy_name);

TEST_P(SlowDevice, HoldsUpNobodyWhoNeedsNoRegion) {
  start("max_unused=0");
  const Buffer holds_a_region = take(100);
  const auto meanwhile = [this] { use_the_pool(); };
  during(device->on_register, [this] { take(9 * kMiB); }, meanwhile);
  during(device->on_deregister, [this] { take(9 * kMiB); }, meanwhile);
  const auto second = std::make_shared<FakeRegistrar>();
  during(second->on_register, [&] { must(pool->attach(second)); }, meanwhile);
  during(second->on_deregister, [this] { pool->detach(DeviceId{1}); }, meanwhile);
}

TEST_P(SlowDevice, ARegionThatFallsIdleMeanwhileIsReleasedAfterwards) {
  start("max_unused=0");
  Buffer old = take(3 * kMiB);
  Buffer fresh;
  during(device->on_register, [&] { fresh = take(9 * kMiB); }, [&] { old.reset(); });
  EXPECT_EQ(device->regions(), 1);
}

TEST_P(SlowDevice, AWaiterCanBeCancelledWhileItsRegionIsRegistered) {
  start("max_size=4M");
  auto held = fill(896 * kKiB);
  RecordingWaiter waiter;
  pool->wait(waiter, 3 * kMiB, {.partition = must(pool->add_partition({}))});
  during(device->on_register, [&] { held.clear(); }, [&] { EXPECT_TRUE(pool->cancel(waiter)); });
  EXPECT_EQ(waiter.calls, 0);
}

TEST_F(Growth, ThreadsThatNeedARegionAtOnceShareOne) {
  start();
  device->on_register = [](const FakeRegistrar::Entry& /*entry*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  };
  std::vector<Buffer> live(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(live.size());
    for (Buffer& buffer : live) threads.emplace_back([&] { buffer = take(100); });
  }
  EXPECT_EQ(pool->stats().registrations, 1);
}

}  // namespace
}  // namespace rdmapool::testing
