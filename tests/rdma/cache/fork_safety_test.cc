// After ibv_fork_init, a child still has the memory that its parent has cached.
#include <cstring>
#include <latch>
#include <thread>

#include "rdma/registration_cache/recent_discards.h"
#include "tests/rdma/cache/fixtures.h"

extern "C" int ibv_dontfork_range(void* base, size_t bytes);
extern "C" int ibv_dofork_range(void* base, size_t bytes);

namespace rdmapool::testing {
namespace {

// Each body runs in a child, because ibv_fork_init cannot be undone.
class ForkSafeProgram : public CacheTest, public ::testing::WithParamInterface<ibv_fork_status> {
 protected:
  // The stub marks pages as ibv_reg_mr does. Fork safety comes on after the cache is made.
  void run(const std::function<void()>& body) {
    EXPECT_TRUE(passes_in_child([&] {
      open({});
      setenv("RDMAV_USE_MADVISE", "1", 1);  // Later releases mark nothing without it.
      ASSERT_EQ(ibv_fork_init(), 0);
      device.fork_status = GetParam();
      device.on_register = [](const ibv_mr& mr) { ibv_dontfork_range(mr.addr, mr.length); };
      device.on_deregister = [](const ibv_mr& mr) { ibv_dofork_range(mr.addr, mr.length); };
      body();
    }));
  }

  static bool a_child_has(const Mapping& memory) {
    return passes_in_child([&] {
      if (msync(memory.data(), memory.size(), MS_ASYNC) != 0) _exit(1);
    });
  }
};

INSTANTIATE_TEST_SUITE_P(Verbs, ForkSafeProgram,
                         ::testing::Values(IBV_FORK_ENABLED, IBV_FORK_UNNEEDED),
                         [](const auto& status) {
                           return status.param == IBV_FORK_ENABLED ? "Enabled" : "Unneeded";
                         });

TEST_P(ForkSafeProgram, AChildCanAllocateFreedHeapAndTheParentStillHits) {
  run([&] {
    constexpr size_t kBytes = 64 * kKiB;
    void* block = __libc_malloc(kBytes);
    const Mapping kept(kPage);
    const uint32_t before = key(kept);
    key(block, kBytes, Access::kRemoteRead);
    __libc_free(block);
    EXPECT_TRUE(passes_in_child([] { std::memset(__libc_malloc(kBytes), 1, kBytes); }));
    EXPECT_TRUE(a_child_has(kept));
    EXPECT_EQ(key(kept), before);
  });
}

TEST_P(ForkSafeProgram, AChildHasCachedPagesThatWereMovedOrGrown) {
  run([&] {
    Mapping memory(4 * kPage);
    key(memory);
    memory.resize(kMiB, MREMAP_MAYMOVE);
    cache->flush();
    EXPECT_TRUE(a_child_has(memory));
  });
}

TEST_P(ForkSafeProgram, AChildHasAllOfAMergedEntryThatIsLeased) {
  run([&] {
    const Mapping memory(10 * kPage);
    key(memory.page(0), 8 * kPage);
    const Lease held = lease(memory.page(2), 8 * kPage);
    EXPECT_TRUE(a_child_has(memory));
  });
}

TEST_P(ForkSafeProgram, AForkWaitsForARegistrationOnAnotherThread) {
  run([&] {
    const Mapping memory(kPage);
    std::latch marked(1);
    std::atomic<bool> forking = false;
    device.on_register = [&](const ibv_mr& mr) {
      ibv_dontfork_range(mr.addr, mr.length);
      marked.count_down();
      while (!forking || !cache::other_threads_sleep(0)) std::this_thread::yield();
      __libc_free(__libc_malloc(8 * kKiB));
    };
    const std::jthread registrant([&] { key(memory); });
    marked.wait();
    forking = true;
    EXPECT_TRUE(a_child_has(memory));
  });
}

using ProgramWithoutForkSafety = ForkSafeProgram;

INSTANTIATE_TEST_SUITE_P(Verbs, ProgramWithoutForkSafety,
                         ::testing::Values(IBV_FORK_DISABLED, IBV_FORK_UNNEEDED),
                         [](const auto& status) {
                           return status.param == IBV_FORK_DISABLED ? "Disabled" : "Unneeded";
                         });

TEST_P(ProgramWithoutForkSafety, KeepsItsOwnMarks) {
  EXPECT_TRUE(passes_in_child([&] {
    open({});
    device.fork_status = GetParam();
    const Mapping memory(kPage);
    ASSERT_EQ(madvise(memory.data(), kPage, MADV_DONTFORK), 0);
    key(memory);
    EXPECT_EQ(cache->stats().entries, 1U);
    EXPECT_FALSE(a_child_has(memory));
  }));
}

}  // namespace
}  // namespace rdmapool::testing
