// Mistakes that pools are known to make.
#include <pthread.h>

#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "tests/rdma/pool/fixture.h"

namespace rdmapool::testing {
namespace {

using Mistakes = StrategyTest;
INSTANTIATE_TEST_SUITE_P(, Mistakes, kEveryStrategy, strategy_name);

TEST_P(Mistakes, FreedNeighboursAreUsedAgain) {
  start();
  for (int round = 0; round < 1000; ++round) {
    Buffer a = take(256 * kKiB);
    Buffer b = take(768 * kKiB);
    a.reset();
    b.reset();
  }
  EXPECT_EQ(pool->stats().registrations, strategy == Strategy::kDirect ? 2000 : 1);
}

TEST_P(Mistakes, AReusedGapDoesNotReachIntoItsNeighbour) {
  start();
  Buffer a = take(512 * kKiB);
  const Buffer b = take(512 * kKiB);
  a.reset();
  const auto halves = take_many(2, 256 * kKiB);
  EXPECT_FALSE(overlap(halves[0], b));
  EXPECT_FALSE(overlap(halves[1], b));
  EXPECT_FALSE(overlap(halves[0], halves[1]));
}

TEST_P(Mistakes, IdleBytesEndWithinMaxUnused) {
  start("max_unused=3M");
  Buffer a = take(2 * kMiB);
  Buffer b = take(2 * kMiB);
  take(3 * kMiB);
  const Buffer small = take(256 * kKiB);
  a.reset();
  b.reset();
  EXPECT_LE(device->bytes() - device->covering(small.bytes()).memory.size(), 3 * kMiB);
}

TEST_P(Mistakes, WrongFreesAreRefused) {
  start();
  const auto other = must(Pool::create(pool->settings()));
  std::byte* const foreign = must(other->allocate(100)).release();
  const Buffer owned = take(100);
  std::byte* const live = take(8192).release();
  std::byte* const freed = take(100).release();
  must(pool->free(freed));
  int on_stack = 0;

  const std::initializer_list<void*> wrong_addresses = {
      freed,       foreign,      &on_stack,
      nullptr,     live + 1,     live + 64,
      live + 4096, owned.data(), reinterpret_cast<void*>(UINTPTR_MAX - 63)};
  for (void* wrong : wrong_addresses) {
    EXPECT_TRUE(fails_with(pool->free(wrong), EINVAL)) << wrong;
    EXPECT_EQ(pool->stats().live_buffers, 2);
  }
  std::set<std::byte*> distinct{live, owned.data()};
  for (const Buffer& buffer : take_many(300, 100)) distinct.insert(buffer.data());
  EXPECT_EQ(distinct.size(), 302);
  must(pool->free(live));
  must(other->free(foreign));
}

TEST_P(Mistakes, AStaleAddressCannotFreeTheNextOwnersBuffer) {
  start();
  std::byte* const stale = take(100).release();
  must(pool->free(stale));
  const Buffer next = take(100);
  EXPECT_TRUE(fails_with(pool->free(stale), EINVAL));
}

TEST_P(Mistakes, ImpossibleSizesAreRefused) {
  start();
  EXPECT_TRUE(fails_with(pool->allocate(0), EINVAL, "0 bytes"));
  for (const size_t bytes : {SIZE_MAX, SIZE_MAX - 4095, SIZE_MAX / 2 + 1, SIZE_MAX / 8}) {
    EXPECT_TRUE(fails_with(pool->allocate(bytes), ENOMEM, "larger than max_size"));
  }
  EXPECT_EQ(pool->stats().registrations, 0);
  EXPECT_TRUE(pool->allocate(1).ok());
}

TEST_P(Mistakes, DestroyingWithLiveBuffersIsRefused) {
  start();
  const Buffer live = take(100);
  EXPECT_TRUE(fails_with(Pool::destroy(pool), EBUSY));
  ASSERT_NE(pool, nullptr);
  EXPECT_FALSE(overlap(take(100), live));
}

TEST_P(Mistakes, SmallBuffersGiveWayToALargeOne) {
  start("max_size=8M");
  const ParkedThread other([this] { EXPECT_GE(fill(4096).size(), 2000); });
  EXPECT_GE(fill(6000).size(), 1000);
  // jemalloc adds a page to a large buffer, and rounds it up.
  EXPECT_TRUE(pool->allocate((strategy == Strategy::kJemalloc ? 7 : 8) * kMiB).ok());
}

TEST_P(Mistakes, FreeingOnAnotherThreadLeaksNothing) {
  start();
  for (int round = 0; round < 10; ++round) {
    std::jthread([buffers = take_many(700, 1000)]() mutable { buffers.clear(); });
  }
  EXPECT_LE(pool->stats().peak_registered_bytes, 4 * kMiB);
  pool->trim();
  EXPECT_EQ(device->regions(), 0);
}

TEST_P(Mistakes, FreeingDuringThreadExitLeaksNothing) {
  start();
  take(100);  // So that the library's key is older than this one, and its destructor runs first.
  pthread_key_t key{};
  ASSERT_EQ(pthread_key_create(&key, [](void* held) { delete static_cast<Buffer*>(held); }), 0);
  pool->trim();
  std::jthread([&] {
    thread_local Buffer held;
    held = take(100);
    pthread_setspecific(key, new Buffer(take(100)));
    take(200);
  }).join();
  pthread_key_delete(key);
  EXPECT_EQ(pool->stats().cached_bytes, 0);
  EXPECT_EQ(pool->stats().unused_bytes, device->bytes());
}

size_t mapping_count() {
  std::ifstream maps("/proc/self/maps");
  size_t count = 0;
  for (std::string line; std::getline(maps, line);) ++count;
  return count;
}

TEST_P(Mistakes, LongChurnStaysBounded) {
  start("max_unused=8M");
  std::mt19937 random(1);
  std::vector<Buffer> live(64);
  const auto churn = [&](int operations) {
    for (; operations > 0; --operations) {
      Buffer& slot = live[random() % live.size()];
      slot.reset();
      slot = take(1 + random() % (size_t{256} << random() % 13));
    }
  };
  churn(1000);
  const size_t warm_mappings = mapping_count();
  churn(strategy == Strategy::kDirect ? 3000 : 30000);
  EXPECT_LE(pool->stats().peak_registered_bytes, 32 * kMiB);
  EXPECT_LE(mapping_count(), warm_mappings + 100);
}

}  // namespace
}  // namespace rdmapool::testing
