// What every strategy must do.
#include <rdmapool/memory_resource.h>
#include <rdmapool/slice.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "tests/rdma/pool/fixture.h"

namespace rdmapool::testing {
namespace {

using Conformance = StrategyTest;
INSTANTIATE_TEST_SUITE_P(, Conformance, kEveryStrategy, strategy_name);

constexpr size_t kAwkwardSizes[] = {
    1,    63,         64,       65,   1000,     4032,     4033,         4095,      4096,
    4097, 100 * kKiB, kMiB - 1, kMiB, kMiB + 1, 2 * kMiB, 2 * kMiB + 1, 16 * kMiB, 16 * kMiB + 1};

TEST_P(Conformance, BuffersAreAlignedRegisteredAndApart) {
  start();
  for (int round = 0; round < 2; ++round) {
    std::vector<Buffer> live;
    for (const size_t bytes : kAwkwardSizes) {
      Buffer buffer = must(pool->allocate(bytes));
      ASSERT_EQ(buffer.size(), bytes);
      EXPECT_EQ(number(buffer.data()) % (bytes < 4096 ? 64 : 4096), 0) << bytes;
      EXPECT_EQ(buffer.keys(), device->covering(buffer.bytes()).keys) << bytes;
      buffer.bytes().front() = buffer.bytes().back() = std::byte{1};
      for (const Buffer& other : live) EXPECT_FALSE(overlap(buffer, other)) << bytes;
      live.push_back(std::move(buffer));
    }
  }
}

TEST_P(Conformance, AnyPowerOfTwoAlignment) {
  start();
  std::vector<Buffer> live;
  for (size_t alignment = 1; alignment <= 64 * kMiB; alignment *= 2) {
    for (const size_t bytes : {size_t{100}, size_t{5000}}) {
      const Buffer& buffer = live.emplace_back(take(bytes, {.alignment = alignment}));
      EXPECT_EQ(number(buffer.data()) % std::max<size_t>(alignment, 64), 0) << alignment;
      EXPECT_EQ(buffer.keys(), device->covering(buffer.bytes()).keys);
    }
  }
  EXPECT_TRUE(fails_with(pool->allocate(1, {.alignment = 96}), EINVAL, "power of two"));
  EXPECT_TRUE(fails_with(pool->allocate(1, {.alignment = size_t{1} << 55}), ENOMEM));
  EXPECT_TRUE(fails_with(pool->allocate(1, {.alignment = size_t{1} << 63}), ENOMEM));
}

TEST_P(Conformance, ZeroedMemoryHasNothingOfItsLastUse) {
  start();
  for (const size_t bytes : {size_t{100}, size_t{4096}, 300 * kKiB}) {
    std::memset(take(bytes).data(), 0xAB, bytes);
    const Buffer buffer = take(bytes, {.zeroed = true});
    EXPECT_EQ(std::memcmp(buffer.data(), std::vector<char>(bytes).data(), bytes), 0);
  }
}

TEST_P(Conformance, KeysForAnyAddressInside) {
  start();
  const Buffer small = take(200);
  const Buffer large = take(5 * kMiB);
  for (const Buffer* buffer : {&small, &large}) {
    for (const size_t offset : {size_t{0}, size_t{1}, buffer->size() / 2, buffer->size() - 1}) {
      EXPECT_EQ(must(pool->keys(buffer->data() + offset)), buffer->keys());
    }
  }
  EXPECT_TRUE(fails_with(pool->keys(&small), EINVAL));
  EXPECT_TRUE(fails_with(pool->keys(nullptr), EINVAL));
  EXPECT_TRUE(fails_with(pool->keys(reinterpret_cast<void*>(UINTPTR_MAX)), EINVAL));
}

TEST_P(Conformance, ScatterGatherElements) {
  start();
  const Buffer buffer = take(1000);
  const ibv_sge whole = buffer.sge();
  EXPECT_EQ(whole.addr, number(buffer.data()));
  EXPECT_EQ(whole.length, 1000);
  EXPECT_EQ(whole.lkey, raw(device->covering(buffer.bytes()).keys.lkey));
  EXPECT_EQ(buffer.sge(10, 20).addr, whole.addr + 10);
  EXPECT_EQ(buffer.sge(10, 20).length, 20);
}

TEST_P(Conformance, MovingABufferMovesItsOwnership) {
  start();
  Buffer first = take(100);
  std::byte* const address = first.data();
  Buffer second = take(200);
  second = std::move(first);
  EXPECT_FALSE(first);  // NOLINT(bugprone-use-after-move)
  Buffer& itself = second;
  second = std::move(itself);
  EXPECT_EQ(second.data(), address);
  EXPECT_EQ(second.size(), 100);
  EXPECT_EQ(pool->stats().live_buffers, 1);
}

TEST_P(Conformance, SlicesKeepTheirBufferUntilTheLastGoes) {
  start();
  Slice whole(take(8192));
  const Keys keys = whole.keys();
  std::byte* const address = whole.data();
  Slice part = must(must(whole.subslice(4000, 1000)).subslice(100, 50));
  EXPECT_TRUE(fails_with(part.subslice(40, 11), ERANGE));
  EXPECT_TRUE(fails_with(part.subslice(1, SIZE_MAX), ERANGE));
  Slice copy = part;
  whole = Slice();
  part.reset();
  EXPECT_EQ(copy.data(), address + 4100);
  EXPECT_EQ(copy.sge().length, 50);
  EXPECT_EQ(copy.keys(), keys);
  EXPECT_EQ(pool->stats().live_buffers, 1);
  copy.reset();
  EXPECT_EQ(pool->stats().live_buffers, 0);
}

TEST_P(Conformance, StandardContainersLiveInRegisteredMemory) {
  start("max_size=8M");
  MemoryResource resource(*pool);
  std::pmr::vector<int> numbers(&resource);
  for (int value = 0; value < 5000; ++value) numbers.push_back(value);
  EXPECT_EQ(must(pool->keys(&numbers[4321])),
            device->covering(std::as_bytes(std::span(numbers))).keys);
  EXPECT_EQ(pool->stats().live_buffers, 1);
  EXPECT_THROW(numbers.reserve(8 * kMiB), std::bad_alloc);
  EXPECT_EQ(numbers[4321], 4321);
}

TEST_P(Conformance, PartitionsNeverShareARegion) {
  start();
  const Access remote = Access::kLocalWrite | Access::kRemoteWrite;
  const Partition twin = must(pool->add_partition(Access::kLocalWrite));
  const Partition exposed = must(pool->add_partition(remote));
  for (int round = 0; round < 3; ++round) {
    const Buffer a = must(pool->allocate(100));
    const Buffer b = take(100, {.partition = twin});
    const Buffer c = take(100, {.partition = exposed});
    EXPECT_NE(a.keys(), b.keys());
    EXPECT_EQ(device->covering(a.bytes()).access, Access::kLocalWrite);
    EXPECT_EQ(device->covering(b.bytes()).access, Access::kLocalWrite);
    EXPECT_EQ(device->covering(c.bytes()).access, remote);
  }
  EXPECT_TRUE(fails_with(pool->allocate(1, {.partition = Partition{9}}), EINVAL, "partition"));
}

TEST_P(Conformance, PoolsNeverShareMemory) {
  start();
  const auto other = must(Pool::create(pool->settings()));
  for (int round = 0; round < 3; ++round) {
    const Buffer ours = must(pool->allocate(100));
    const Buffer theirs = must(other->allocate(100));
    EXPECT_TRUE(pool->keys(ours.data()).ok());
    EXPECT_TRUE(other->keys(theirs.data()).ok());
    EXPECT_TRUE(fails_with(pool->keys(theirs.data()), EINVAL));
  }
}

TEST_P(Conformance, DevicesAttachAndDetachUnderLiveBuffers) {
  start();
  const Buffer before = take(1000);
  const auto second = std::make_shared<FakeRegistrar>();
  const DeviceId id = must(pool->attach(second));
  const Buffer after = take(9 * kMiB);
  for (const Buffer* buffer : {&before, &after}) {
    EXPECT_EQ(buffer->keys(), device->covering(buffer->bytes()).keys);
    EXPECT_EQ(buffer->keys(id), second->covering(buffer->bytes()).keys);
  }
  EXPECT_EQ(pool->stats().locked_bytes, device->bytes() + second->bytes());
  pool->detach(DeviceId{});
  pool->detach(DeviceId{});
  EXPECT_EQ(device->regions(), 0);
  EXPECT_EQ(before.keys(), Keys{});
  EXPECT_EQ(before.keys(id), second->covering(before.bytes()).keys);
}

TEST_P(Conformance, AnAttachThatFailsLeavesNothingRegistered) {
  start();
  const auto live = take_many(3, 5 * kMiB);
  const auto second = std::make_shared<FakeRegistrar>();
  second->limit_regions = 1;
  EXPECT_TRUE(fails_with(pool->attach(second), ENOMEM, "fake device"));
  EXPECT_EQ(second->regions(), 0);
  EXPECT_EQ(pool->stats().devices, 1);
}

TEST_P(Conformance, AnAttachTrimsBeforeItGivesUp) {
  start();
  const Buffer live = take(100);
  take(12 * kMiB);
  const auto second = std::make_shared<FakeRegistrar>();
  second->limit_regions = 1;
  const DeviceId id = must(pool->attach(second));
  EXPECT_EQ(live.keys(id), second->covering(live.bytes()).keys);
}

TEST_P(Conformance, ARefusedRegistrationIsRetriedAfterATrim) {
  start();
  device->limit_regions = 1;
  take(100);
  const Buffer large = take(9 * kMiB);
  EXPECT_TRUE(fails_with(pool->allocate(9 * kMiB), ENOMEM, "fake device"));
  EXPECT_GT(pool->stats().refused_registrations, 0);
  EXPECT_EQ(pool->stats().registered_bytes, device->bytes());
}

TEST_P(Conformance, ARefusedReservationIsRetriedAtItsSmallest) {
  start();
  device->limit_bytes = kMiB;
  EXPECT_TRUE(pool->allocate(100).ok());
}

TEST_P(Conformance, TheCapHoldsAndFailsWithoutTheHeap) {
  start("max_size=8M");
  const auto live = fill(100 * kKiB);
  EXPECT_GE(live.size(), 64);
  EXPECT_LE(pool->stats().peak_registered_bytes, 8 * kMiB);
  const size_t before = heap_allocations();
  const auto refused = pool->allocate(100 * kKiB);
  EXPECT_EQ(heap_allocations(), before);
  EXPECT_TRUE(fails_with(refused, ENOMEM, "max_size"));
}

TEST_P(Conformance, TrimReleasesEveryIdleRegion) {
  start();
  const Buffer kept = take(100);
  const ParkedThread other([this] { take_many(12, kMiB); });
  const size_t before = device->bytes();
  const size_t released = pool->trim();
  EXPECT_EQ(released, before - device->bytes());
  EXPECT_EQ(device->regions(), 1);
  const std::vector<RegionInfo> regions = pool->regions();
  ASSERT_EQ(regions.size(), 1);
  EXPECT_EQ(regions[0].size_bytes, device->bytes());
  EXPECT_EQ(regions[0].live_buffers, 1);
}

TEST_P(Conformance, WithMaxUnusedZeroNothingStaysRegistered) {
  start("max_unused=0");
  for (const size_t bytes : kAwkwardSizes) {
    take_many(3, bytes);
    EXPECT_EQ(device->regions(), 0) << bytes;
  }
}

TEST_P(Conformance, BuffersOutliveTheirPool) {
  start();
  Buffer survivor = take(100);
  const ParkedThread other([this] { take(5000); });
  take(9 * kMiB);
  pool.reset();
  EXPECT_EQ(device->regions(), 1);
  survivor.bytes().back() = std::byte{1};
  EXPECT_EQ(survivor.keys(), device->covering(survivor.bytes()).keys);
  survivor.reset();
  EXPECT_EQ(device->regions(), 0);
}

TEST_P(Conformance, RegionsAreLeftOutOfForkedChildren) {
  start();
  const Buffer buffer = take(4096);
  ASSERT_EQ(msync(buffer.data(), 4096, MS_ASYNC), 0);
  // Without fork's handlers: jemalloc's take more locks than ThreadSanitizer can follow.
  const auto child = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
  if (child == 0) syscall(SYS_exit, syscall(SYS_msync, buffer.data(), 4096, MS_ASYNC) ? errno : 0);
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(WEXITSTATUS(status), ENOMEM);
}

TEST_P(Conformance, WipingRegisteredMemoryHarmsNoRecords) {
  start("huge_pages=off");
  const Buffer kept = take(100);
  take_many(50, 3000);
  // As a peer could, and unseen by the sanitizers.
  for (const RegionInfo& region : pool->regions()) {
    void* memory = const_cast<std::byte*>(region.address);
    ASSERT_EQ(madvise(memory, region.size_bytes, MADV_DONTNEED), 0);
  }
  for (const Buffer& buffer : take_many(50, 3000)) {
    EXPECT_FALSE(overlap(buffer, kept));
    EXPECT_EQ(buffer.keys(), device->covering(buffer.bytes()).keys);
  }
}

#ifdef __SANITIZE_ADDRESS__
extern "C" int __asan_address_is_poisoned(const volatile void* address);

TEST_P(Conformance, FreeMemoryIsPoisoned) {
  start();
  const Buffer neighbour = take(100);
  for (int round = 0; round < 3; ++round) {
    Buffer buffer = must(pool->allocate(96));
    std::byte* const address = buffer.data();
    EXPECT_FALSE(__asan_address_is_poisoned(address + 95));
    EXPECT_TRUE(__asan_address_is_poisoned(address + 96));
    buffer.reset();
    // The direct strategy has unmapped it instead.
    EXPECT_EQ(__asan_address_is_poisoned(address) != 0, strategy != Strategy::kDirect);
  }
}
#endif

}  // namespace
}  // namespace rdmapool::testing
