// Freeing watched memory at awkward moments, and forking.
#include <malloc.h>
#include <sys/wait.h>

#include <array>
#include <latch>
#include <thread>

#include "tests/rdma/cache/fixtures.h"
#include "tests/rdma/cache/reader_hooks.h"

namespace rdmapool::testing {
namespace {

using NoDeadlock = CacheTest;
using Fork = CacheTest;

// free() shrinks the heap with the arena locked, while the other thread's misses need that arena.
TEST_F(NoDeadlock, WhenTheAllocatorReleasesWatchedMemoryUnderItsLock) {
  const Mapping memory(kPage);
  std::jthread misser([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      key(memory.data(), 1, Access::kRemoteRead | Access::kZeroBased);
      __libc_free(__libc_malloc(8 * kKiB));
    }
  });
  constexpr size_t kBelowMmapThreshold = 100 * kKiB;
  while (cache->stats().invalidations < 200) {
    std::array<void*, 16> blocks{};
    for (void*& block : blocks) {
      block = __libc_malloc(kBelowMmapThreshold);
      key(block, kBelowMmapThreshold);
    }
    for (void* block : blocks) __libc_free(block);
    malloc_trim(0);
  }
}

TEST_F(NoDeadlock, WhenMemoryIsFreedWhileAnotherThreadIsRegistering) {
  Mapping freed(kPage);
  const Mapping cached(kPage);
  const Mapping slow(kPage);
  key(freed);
  const uint32_t cached_key = key(cached);
  std::latch inside(1);
  std::latch may_finish(1);
  device.on_register = [&](const ibv_mr&) {
    inside.count_down();
    may_finish.wait();
  };
  const std::jthread registrant([&] { key(slow); });
  inside.wait();
  freed.unmap();
  EXPECT_EQ(key(cached), cached_key);
  EXPECT_EQ(cache->stats().invalidations, 1U);
  may_finish.count_down();
}

TEST_F(NoDeadlock, WhenTheDriverItselfFreesWatchedMemory) {
  const Mapping memory(2 * kPage);
  key(memory.page(0), 1);
  key(memory.page(1), 1);
  device.on_deregister = [&](const ibv_mr&) { map_over(memory.data(), memory.size()); };
  ASSERT_TRUE(cache->invalidate(memory.data(), 1));
  EXPECT_EQ(cache->stats().entries, 0U);
}

TEST_F(Fork, AChildCachesNothingAndDeregistersNothingOfItsParents) {
  const Mapping memory(2 * kPage);
  Lease held = lease(memory.page(0), 1);
  const uint32_t idle = key(memory.page(1), 1);
  EXPECT_TRUE(passes_in_child([&] {
    EXPECT_EQ(key(memory.page(1), 1), idle + 1);
    EXPECT_EQ(cache->stats().uncached_no_notifier, 1U);
    EXPECT_EQ(cache->notifier_status().error().code(), ECHILD);
    map_over(memory.data(), memory.size());
    held.release();
    cache->flush();
    cache.reset();
    EXPECT_EQ(device.live, 2U);

    open({});
    const uint32_t own = key(memory);
    EXPECT_EQ(key(memory), own);
    map_over(memory.data(), kPage);
    EXPECT_NE(key(memory), own);
  }));
  EXPECT_EQ(key(memory.page(1), 1), idle);
  map_over(memory.page(1), kPage);
  EXPECT_NE(key(memory.page(1), 1), idle);
}

TEST_F(Fork, AChildDoesNotWaitForLocksThatWereHeldAtTheFork) {
  const Mapping memory(kPage);
  Lease held = lease(memory.data(), 1);
  PausedReader reader(PausedReader::Point::kBeforeRecord);
  map_over(memory.data(), kPage);
  reader.wait_until_paused();
  std::latch started(1);
  const std::jthread stuck_inside([&] {
    started.count_down();
    cache->flush();
  });
  started.wait();
  while (!cache::other_threads_sleep(0)) std::this_thread::yield();
  EXPECT_TRUE(passes_in_child([&] {
    key(memory);
    held.release();
    cache.reset();
  }));
  reader.resume();
}

TEST_F(Fork, ALivingChildDoesNotKeepTheParentsPagesEnrolled) {
  Mapping memory(kPage);
  Mapping target(kPage);
  key(memory);
  std::array<int, 2> parent_done{};
  ASSERT_EQ(pipe(parent_done.data()), 0);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    char byte = 0;
    close(parent_done[1]);
    _exit(static_cast<int>(read(parent_done[0], &byte, 1)));
  }
  {
    // Moved pages stay enrolled, and a deaf reader does not learn where to let go of them.
    const DeafReader deaf;
    mremap(memory.data(), kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
           target.data());
    cache->flush();
    EXPECT_TRUE(is_enrolled(target.data()));
  }
  cache.reset();
  target.unmap();

  for (const int end : parent_done) close(end);
  EXPECT_EQ(waitpid(child, nullptr, 0), child);
}

}  // namespace
}  // namespace rdmapool::testing
