// No acquire gets the registration of pages that have gone.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <future>
#include <thread>

#include "tests/rdma/cache/fixtures.h"
#include "tests/rdma/cache/reader_hooks.h"
#include "tests/rdma/cache/replacements.h"

namespace rdmapool::testing {
namespace {

using Promise = CacheTest;
using Point = PausedReader::Point;

TEST_F(Promise, HoldsForEveryWayToReplacePagesInWholeOrInPart) {
  for (const bool concurrent_unmap : {true, false}) {
    open({.concurrent_unmap = concurrent_unmap});
    for (const Replacement& replacement : kReplacements) {
      for (const auto& [first, count] : {std::pair{1, 4}, {1, 1}, {2, 1}, {4, 1}}) {
        SCOPED_TRACE(std::string(replacement.name) + " from page " + std::to_string(first));
        const Mapping memory(6 * kPage);
        const Lease held = lease(memory.page(1), 4 * kPage);
        const uint32_t neighbour = key(memory.page(5), 1);
        ASSERT_EQ(key(memory.page(1), 4 * kPage), raw(held.lkey()));
        replacement.apply(memory.page(first), count * kPage);
        EXPECT_NE(key(memory.page(3), 1), raw(held.lkey()));
        EXPECT_NE(key(memory.page(1), 4 * kPage), raw(held.lkey()));
        EXPECT_EQ(key(memory.page(5), 1), neighbour);
      }
    }
  }
}

TEST_F(Promise, HoldsWhenTheHeapShrinks) {
  std::free(std::malloc(100 * kKiB));  // Leaves the cache room to allocate below our break.
  const auto bytes = static_cast<intptr_t>(4 * kPage);
  char* top = static_cast<char*>(sbrk(bytes));
  const uint32_t before = key(top + 2 * kPage, kPage);
  ASSERT_EQ(key(top + 2 * kPage, kPage), before);
  ASSERT_EQ(sbrk(0), top + bytes);
  sbrk(-bytes);
  sbrk(bytes);
  EXPECT_NE(key(top + 2 * kPage, kPage), before);
}

TEST_F(Promise, HoldsWhenFreeUnmaps) {
  constexpr size_t kAlwaysMapped = 64 * kMiB;
  for (uint64_t round = 1; round <= 3; ++round) {
    void* block = __libc_malloc(kAlwaysMapped);
    EXPECT_EQ(key(block, kAlwaysMapped), round);
    __libc_free(block);
    EXPECT_EQ(cache->stats().invalidations, round);
    EXPECT_EQ(device.live, 0U);
  }
}

TEST_F(Promise, HoldsWhenTheAddressIsReusedWhileTheEventIsUnread) {
  const Mapping memory(kPage);
  const uint32_t before = key(memory);
  PausedReader reader(Point::kBeforeRead);
  // Not through the C library: the thread sanitizer would take the reuse for a race.
  std::thread unmapper([&] { syscall(SYS_munmap, memory.data(), kPage); });
  reader.wait_until_paused();
  EXPECT_TRUE(try_map_again(memory.data(), kPage));
  EXPECT_NE(key(memory), before);
  EXPECT_EQ(cache->stats().uncached_busy, 1U);
  reader.resume();
  unmapper.join();

  const uint32_t after = key(memory);
  EXPECT_NE(after, before);
  EXPECT_EQ(key(memory), after);
}

TEST_F(Promise, HoldsWhenMunmapReturnsBeforeTheEventIsRecorded) {
  for (const bool concurrent_unmap : {true, false}) {
    open({.concurrent_unmap = concurrent_unmap});
    const Mapping memory(kPage);
    const uint32_t before = key(memory);
    PausedReader reader(Point::kBeforeRecord);
    unmap_and_map_again(memory.data(), kPage);
    reader.wait_until_paused();
    auto after = std::async(std::launch::async, [&] { return key(memory); });
    EXPECT_EQ(after.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
    reader.resume();
    EXPECT_NE(after.get(), before);
  }
}

TEST_F(Promise, HoldsWhenPagesAreReplacedDuringRegistration) {
  const Mapping memory(kPage);
  device.on_register = [&](const ibv_mr& region) {
    if (region.lkey == 1) map_over(memory.data(), kPage);
  };
  EXPECT_EQ(key(memory), 1U);
  EXPECT_EQ(key(memory), 2U);
  EXPECT_EQ(key(memory), 2U);
}

// The stub stamps its key on the page, so a hit whose stamp has gone is stale.
TEST_F(Promise, HoldsWhenMadviseRacesWithAMiss) {
  const Mapping memory(kPage);
  auto* stamp = reinterpret_cast<uint32_t*>(memory.data());
  device.on_register = [stamp](const ibv_mr& region) { *stamp = region.lkey; };
  for (int round = 0; round < 50; ++round) {
    key(memory);
    std::atomic<bool> discarded = false;
    std::thread discarder([&] {
      madvise(memory.data(), kPage, MADV_DONTNEED);
      discarded = true;
    });
    while (!discarded) key(memory);
    discarder.join();
    const uint32_t after = key(memory);
    ASSERT_EQ(*stamp, after) << "round " << round;
  }
}

TEST_F(Promise, DiscardedPagesAreHeldBackWhileAnotherThreadRuns) {
  using Clock = cache::RecentDiscards::Clock;
  const Mapping memory(kPage);
  key(memory);
  const std::jthread runner([](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::this_thread::yield();
  });
  const auto start = Clock::now();
  madvise(memory.data(), kPage, MADV_DONTNEED);
  for (key(memory); cache->stats().entries == 0; key(memory)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_GE(Clock::now() - start, cache::RecentDiscards::kGrace);
}

TEST(RecentDiscards, ForgetsNothingWhenFull) {
  cache::RecentDiscards discards;
  const auto now = cache::RecentDiscards::Clock::now();
  const uintptr_t count = 3 * cache::RecentDiscards::kCapacity;
  for (uintptr_t i = 0; i < count; ++i) discards.add({i, i + 1}, now);
  for (uintptr_t i = 0; i < count; ++i) EXPECT_TRUE(discards.overlaps({i, i + 1}, now));
  EXPECT_FALSE(discards.overlaps({count, count + 1}, now));
  EXPECT_FALSE(discards.overlaps({0, count}, now + cache::RecentDiscards::kGrace));
  discards.finish(discards.count());
  EXPECT_FALSE(discards.overlaps({0, count}, now));
}

TEST_F(Promise, HoldsForTwoCachesOfOneBuffer) {
  const Mapping memory(kPage);
  const auto other = std::move(*RegistrationCache::create(ProtectionDomain::borrow(device.pd())));
  EXPECT_TRUE(other->acquire(memory.data(), 1, Access::kNone));
  const uint32_t before = key(memory);
  other->flush();
  EXPECT_EQ(key(memory), before);
  map_over(memory.data(), kPage);
  EXPECT_NE(key(memory), before);
}

TEST_F(Promise, OnlyPrivateAnonymousMemoryIsCached) {
  const cache::Descriptor memfd(memfd_create("cache-test", 0));
  const cache::Descriptor file(::open("/proc/self/exe", O_RDONLY));
  ASSERT_EQ(ftruncate(memfd.get(), static_cast<off_t>(kPage)), 0);
  const std::pair<int, int> kinds[] = {{MAP_SHARED | MAP_ANONYMOUS, -1},
                                       {MAP_SHARED, memfd.get()},
                                       {MAP_PRIVATE, memfd.get()},
                                       {MAP_PRIVATE, file.get()}};
  for (const auto& [flags, fd] : kinds) {
    const Mapping memory(5 * kPage);
    map_pages(memory.page(3), kPage, flags | MAP_FIXED, fd);
    const uint32_t untouched = key(memory.page(3), 1);
    *memory.page(3) = 'x';
    EXPECT_EQ(key(memory.page(3), 1), untouched + 1);
    EXPECT_EQ(key(memory), untouched + 2);
    EXPECT_EQ(device.live, 0U);
  }
  EXPECT_EQ(cache->stats().uncached_unwatchable, 3 * std::size(kinds));
  EXPECT_EQ(cache->stats().uncached, cache->stats().misses);
}

TEST_F(Promise, ARangeOverSeveralPrivateMappingsIsCached) {
  const Mapping memory(9 * kPage);
  ASSERT_EQ(madvise(memory.page(2), 3 * kPage, MADV_DONTDUMP), 0);
  const uint32_t first = key(memory);
  EXPECT_EQ(key(memory), first);
  cache->flush();
  for (const size_t page : {0, 3, 8}) EXPECT_FALSE(is_enrolled(memory.page(page)));
}

TEST_F(Promise, PagesOfAnotherUserfaultfdAreUncached) {
  const Mapping memory(kPage);
  cache::Userfault other;
  ASSERT_TRUE(other.open());
  ASSERT_TRUE(other.enrol(*cache::AddressRange::of(memory.data(), kPage)));
  key(memory);
  EXPECT_EQ(cache->stats().uncached_unwatchable, 1U);
  EXPECT_TRUE(is_enrolled(memory.data()));
}

void forbid_userfaultfd() {
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program{std::size(rules), rules};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "PR_SET_NO_NEW_PRIVS");
  require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0, "PR_SET_SECCOMP");
}

TEST_F(Promise, WithoutUserfaultfdEveryLeaseIsRegisteredAfresh) {
  EXPECT_TRUE(passes_in_child([&] {
    forbid_userfaultfd();
    open({});
    EXPECT_EQ(cache->notifier_status().error().code(), EPERM);
    const Mapping memory(kPage);
    EXPECT_EQ(key(memory), 1U);
    EXPECT_EQ(key(memory), 2U);
    EXPECT_EQ(device.live, 0U);
    EXPECT_EQ(cache->stats().uncached_no_notifier, 2U);
  }));
}

}  // namespace
}  // namespace rdmapool::testing
