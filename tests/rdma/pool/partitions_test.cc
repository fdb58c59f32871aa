// Partitions' own limits and queues, their removal, and memory that the caller gives.
#include <sys/mman.h>

#include <thread>

#include "tests/rdma/pool/fixture.h"

namespace rdmapool::testing {
namespace {

// A buffer that takes a whole region of 1 MiB under every strategy.
constexpr size_t kRegionFiller = 896 * kKiB;

using Partitions = StrategyTest;
INSTANTIATE_TEST_SUITE_P(, Partitions, kPoolingStrategies, strategy_name);

TEST_P(Partitions, AReserveIsKeptFromOthersAndFromTrimming) {
  start("max_size=8M,max_unused=0");
  const Partition receives = must(pool->add_partition({}, {.reserve = 2 * kMiB}));
  EXPECT_EQ(pool->trim(), 0);
  EXPECT_EQ(device->bytes(), 2 * kMiB);
  const auto sends = fill(kRegionFiller);
  EXPECT_EQ(sends.size(), 6);
  RecordingWaiter hopeless;
  pool->wait(hopeless, 7 * kMiB);
  EXPECT_EQ(hopeless.error, ENOMEM);
  device->limit_regions = 0;
  EXPECT_EQ(fill(kRegionFiller, {.partition = receives}).size(), 2);
}

TEST_P(Partitions, AReserveThatCannotBeHadChangesNothing) {
  start("max_size=8M");
  const auto live = take_many(4, kRegionFiller);
  EXPECT_TRUE(fails_with(pool->add_partition({}, {.reserve = 5 * kMiB}), ENOMEM, "reserve"));
  EXPECT_TRUE(fails_with(pool->add_partition({}, {.reserve = SIZE_MAX}), ENOMEM, "reserve"));
  EXPECT_TRUE(fails_with(pool->add_partition({}, {2 * kMiB, kMiB}), EINVAL, "max_size"));
  device->limit_bytes = 6 * kMiB;
  EXPECT_TRUE(fails_with(pool->add_partition({}, {.reserve = 3 * kMiB}), ENOMEM, "fake device"));
  EXPECT_EQ(device->bytes(), 4 * kMiB);
  EXPECT_EQ(must(pool->add_partition({}, {.reserve = 2 * kMiB})), Partition{1});
  EXPECT_TRUE(fails_with(pool->reconfigure(must(parse_settings("max_size=1M", pool->settings()))),
                         EINVAL, "reserves"));
}

TEST_P(Partitions, LimitsChangeInUse) {
  start("max_unused=0");
  must(pool->set_limits({}, {.reserve = 4 * kMiB}));
  EXPECT_EQ(device->bytes(), 4 * kMiB);
  auto live = take_many(8, kRegionFiller);
  must(pool->set_limits({}, {.reserve = 0, .max_size = 2 * kMiB}));
  EXPECT_TRUE(fails_with(pool->allocate(2 * kMiB - 8192), ENOMEM, "partition"));
  live.clear();
  EXPECT_EQ(device->bytes(), 0);
}

TEST_P(Partitions, ACapOfItsOwnHoldsUpNoOther) {
  start();
  const AllocateOptions capped{.partition = must(pool->add_partition({}, {.max_size = 2 * kMiB}))};
  auto held = fill(kRegionFiller, capped);
  EXPECT_EQ(held.size(), 2);
  EXPECT_TRUE(fails_with(pool->allocate(kRegionFiller, capped), ENOMEM, "its buffers"));
  EXPECT_TRUE(fails_with(pool->allocate(3 * kMiB, capped), ENOMEM, "larger than the partition"));
  RecordingWaiter waiter;
  pool->wait(waiter, kRegionFiller, capped);

  take_many(20, kMiB);
  take(100);
  EXPECT_GT(pool->stats().cached_bytes, 0);
  EXPECT_EQ(waiter.calls, 0);
  held.pop_back();
  EXPECT_TRUE(waiter.buffer);
}

TEST_P(Partitions, AWaiterDoesNotBlockFreeMemoryInAnother) {
  start("max_size=8M");
  const AllocateOptions receive{.partition = must(pool->add_partition({}))};
  const Buffer posted = take(4096, receive);
  const auto sends = fill(kRegionFiller);
  RecordingWaiter send;
  pool->wait(send, kRegionFiller);
  for (int round = 0; round < 2000; ++round) take(4096, receive);
  auto receives = fill(4096, receive);
  EXPECT_GE(receives.size(), 200);

  RecordingWaiter later;
  pool->wait(later, 4096, receive);
  EXPECT_EQ(later.calls, 0);
  receives.pop_back();
  EXPECT_TRUE(later.buffer);
  EXPECT_TRUE(pool->cancel(send));
}

TEST_P(Partitions, RoomForARegionGoesToWhoeverWaitedLongest) {
  start("max_size=4M");
  const AllocateOptions first{.partition = must(pool->add_partition({}))};
  const AllocateOptions second{.partition = must(pool->add_partition({}))};
  auto held = fill(kRegionFiller);
  RecordingWaiter large;
  RecordingWaiter small;
  pool->wait(large, 3 * kMiB + 512 * kKiB, second);
  pool->wait(small, 100, first);
  while (!held.empty()) {
    EXPECT_FALSE(pool->allocate(100, first).ok());
    held.pop_back();
  }
  EXPECT_TRUE(large.buffer);
  EXPECT_EQ(small.calls, 0);
  large.buffer.reset();
  EXPECT_TRUE(small.buffer);
}

TEST_P(Partitions, ABusyPartitionThatHoldsMoreGivesWayToAWaiterInTheEnd) {
  start("max_size=8M");
  const AllocateOptions queues{.partition = must(pool->add_partition({}))};
  const Buffer lasting = take(kRegionFiller, queues);
  auto calls = fill(128 * kKiB);
  RecordingWaiter waiter;
  pool->wait(waiter, kRegionFiller, queues);
  for (size_t step = 0; step < 2000 && waiter.calls == 0; ++step) {
    Buffer& slot = calls[step % calls.size()];
    slot.reset();
    if (auto next = pool->allocate(128 * kKiB)) slot = std::move(*next);
  }
  EXPECT_TRUE(waiter.buffer);
  pool->cancel(waiter);
}

TEST_P(Partitions, ALowerReserveKeepsTheRegionThatIsInUse) {
  start("max_unused=0");
  const Partition own = must(pool->add_partition({}, {8 * kMiB, 8 * kMiB}));
  Buffer live = take(100, {.partition = own});
  must(pool->set_limits(own, {4 * kMiB, 8 * kMiB}));
  live.reset();
  EXPECT_EQ(device->bytes(), 8 * kMiB);
  must(pool->set_limits(own, {4 * kMiB, 8 * kMiB}));
  EXPECT_EQ(device->bytes(), 4 * kMiB);
}

TEST_P(Partitions, AReserveOutlastsADeviceThatKeepsItsKey) {
  start();
  must(pool->add_partition({}, {.reserve = kMiB}));
  const auto other = std::make_shared<FakeRegistrar>();
  other->keys_stay_valid = true;
  pool->detach(must(pool->attach(other)));
  EXPECT_EQ(device->bytes(), kMiB);
}

TEST_P(Partitions, RemovingOneGivesBackItsRegionsAndItsId) {
  start();
  EXPECT_TRUE(fails_with(pool->remove_partition({}), EINVAL, "first"));
  for (size_t round = 0; round < kMaxPartitions + 2; ++round) {
    const Access access = round % 2 == 0 ? Access::kRemoteRead : Access::kLocalWrite;
    const Partition peer = must(pool->add_partition(access, {.reserve = kMiB}));
    const ParkedThread other([&] { take(100, {.partition = peer}); });
    Buffer live = take(100, {.partition = peer});
    EXPECT_EQ(device->covering(live.bytes()).access, access);
    EXPECT_TRUE(fails_with(pool->remove_partition(peer), EBUSY));
    live.reset();
    must(pool->remove_partition(peer));
    EXPECT_EQ(device->regions(), 0);
    EXPECT_TRUE(fails_with(pool->allocate(100, {.partition = peer}), EINVAL, "no such partition"));
    EXPECT_TRUE(fails_with(pool->remove_partition(peer), EINVAL, "no such partition"));
  }
}

// Any touch of the memory would end the test.
class CallersMemory : public StrategyTest {
 public:
  ~CallersMemory() override { munmap(range.data(), kBytes); }

 protected:
  static constexpr size_t kBytes = 6 * kMiB;

  std::span<std::byte> range{
      static_cast<std::byte*>(mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
      kBytes};
};
INSTANTIATE_TEST_SUITE_P(, CallersMemory, kEveryStrategy, strategy_name);

TEST_P(CallersMemory, IsCarvedAndMergedButNeverTouchedOrTrimmed) {
  start("max_size=2M,max_unused=0");
  const AllocateOptions there{.partition = must(pool->add_caller_partition(Access::kLocalWrite))};
  must(pool->add_region(there.partition, {.range = range, .dma_buf = 7, .dma_buf_offset = 8192}));
  EXPECT_EQ(device->covering(range).dma_buf, std::pair(7, uint64_t{8192}));
  EXPECT_EQ(pool->stats().locked_bytes, 0);

  auto live = fill(64 * kKiB, there);
  EXPECT_EQ(live.size(), kBytes / (64 * kKiB));
  for (const Buffer& buffer : live) EXPECT_EQ(buffer.keys(), device->covering(range).keys);
  EXPECT_TRUE(pool->allocate(kMiB).ok());
  EXPECT_TRUE(fails_with(pool->allocate(kBytes + 1, there), ENOMEM, "larger than the partition"));
  EXPECT_TRUE(fails_with(pool->allocate(1, {.zeroed = true, .partition = there.partition}), EINVAL,
                         "dma-buf"));
  RecordingWaiter whole;
  pool->wait(whole, kBytes, there);
  live.clear();
  EXPECT_EQ(whole.buffer.data(), range.data());
  must(pool->free(whole.buffer.release()));

  pool->trim();
  EXPECT_EQ(device->bytes(), kBytes);
  must(pool->remove_partition(there.partition));
  EXPECT_EQ(device->bytes(), 0);
  EXPECT_EQ(msync(range.data(), kBytes, MS_ASYNC), 0) << "the memory is still the caller's";
}

TEST_P(CallersMemory, IsNotZeroedForARequestThatCameWhileItWasRegistered) {
  start();
  const Partition there = must(pool->add_caller_partition(Access::kLocalWrite));
  std::jthread asker;
  device->on_register = [&](const FakeRegistrar::Entry& /*entry*/) {
    asker = std::jthread([&] {
      EXPECT_TRUE(fails_with(pool->allocate(100, {.zeroed = true, .partition = there}), EINVAL));
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  };
  must(pool->add_region(there, {.range = range, .dma_buf = 7}));
}

TEST_P(CallersMemory, IsRefusedWithTheReason) {
  start();
  const Partition there = must(pool->add_caller_partition(Access::kLocalWrite));
  EXPECT_TRUE(fails_with(pool->add_region({}, {range}), EINVAL, "add_caller_partition"));
  for (const auto part : {range.subspan(64, 4096), range.first(100), range.first(0)}) {
    EXPECT_TRUE(fails_with(pool->add_region(there, {part}), EINVAL, "whole pages"));
  }
  must(pool->add_region(there, {range.last(kMiB)}));
  EXPECT_TRUE(fails_with(pool->add_region(there, {range}), EEXIST));
  EXPECT_TRUE(fails_with(pool->set_limits(there, {}), EINVAL, "add_region"));
  device->limit_regions = 1;
  EXPECT_TRUE(fails_with(pool->add_region(there, {range.first(kMiB)}), ENOMEM, "fake device"));
  EXPECT_EQ(pool->stats().regions, 1);
}

}  // namespace
}  // namespace rdmapool::testing
