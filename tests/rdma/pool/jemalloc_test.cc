// The two ways in which an arena with extent hooks is known to go wrong.
#include <jemalloc/jemalloc.h>

#include <random>

#include "tests/rdma/pool/fixture.h"

namespace rdmapool::testing {
namespace {

using Jemalloc = PoolTest;

TEST_F(Jemalloc, MixedSizesLeakNoExtents) {
  start("strategy=jemalloc,thread_cache=0");
  std::mt19937 random(1);
  std::vector<Buffer> live(16);
  for (int step = 0; step < 10000; ++step) {
    live[random() % live.size()] = take(1 + random() % (size_t{1024} << random() % 11));
  }
  EXPECT_LE(pool->stats().peak_registered_bytes, 16 * kMiB);
  live.clear();
  EXPECT_EQ(pool->stats().largest_free_bytes, 4 * kMiB);
  pool->trim();
  EXPECT_EQ(device->bytes(), 0);
}

// Pages that the arena has freed, but not yet given back, can only be reused by splitting.
TEST_F(Jemalloc, AFreedExtentIsSplitForSmallerBuffers) {
  start("strategy=jemalloc,thread_cache=0");
  Buffer large = take(kMiB);
  const Buffer after = take(kMiB);
  const uintptr_t start = number(large.data());
  large.reset();
  for (const Buffer& part : take_many(3, 256 * kKiB)) EXPECT_LT(number(part.data()) - start, kMiB);
}

TEST_F(Jemalloc, ItsThreadCacheMixesInNoOtherArenasMemory) {
  start("strategy=jemalloc,thread_cache=0");
  for (size_t bytes = 64; bytes <= 32 * kKiB; bytes *= 2) {
    dallocx(mallocx(bytes, 0), 0);
    Buffer buffer = take(bytes);
    EXPECT_EQ(buffer.keys(), device->covering(buffer.bytes()).keys);
    buffer.reset();
    void* ordinary = mallocx(bytes, 0);
    EXPECT_TRUE(fails_with(pool->keys(ordinary), EINVAL));
    dallocx(ordinary, 0);
  }
}

}  // namespace
}  // namespace rdmapool::testing
