// A store whose system calls the test sees.
#pragma once

#include <sys/syscall.h>

#include "tests/nfs/local/fixture.h"
#include "tests/nfs/local/system_calls.h"

namespace testing_local {

// Without io_uring, reads, writes and syncs are system calls too.
inline constexpr Mode kInMemory{"InMemory", KernelHandles::kFull, io::UseIoUring::kNo};
inline constexpr Mode kSearchedInMemory{"InMemoryBySearch", KernelHandles::kCompareOnly,
                                        io::UseIoUring::kNo};
inline constexpr Mode kSearchedOnDisk{"OnDiskBySearch", KernelHandles::kCompareOnly,
                                      io::UseIoUring::kNo};

#define IN_MODES(Suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(__VA_ARGS__), testing::PrintToStringParamName())

// Only a server that runs as root has callers other than its own user.
inline uint32_t another_uid_if_possible() { return geteuid() == 0 ? 1000 : geteuid(); }
inline Caller another_user_if_possible() {
  return geteuid() == 0 ? user(1000, 1000) : user(geteuid(), getegid());
}

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): its bases have one.
class WatchedStoreTest : public StoreTest {
 protected:
  bool is_in_memory() const { return std::string_view(GetParam().name).starts_with("InMemory"); }

  void SetUp() override {
    if (is_in_memory()) scratch = "/dev/shm/nfs-local-XXXXXX";
    StoreTest::SetUp();
  }

  // Starts the store again, on watched threads, for as long as `body` runs.
  void watch(const std::function<void()>& body) {
    stop();
    loop.reset();
    calls.watch([&] {
      io::BlockingPool watched_threads;
      const auto end = [this](void*) {
        calls.set_judge({});
        stop();
        loop.reset();
      };
      const std::unique_ptr<void, decltype(end)> ending(this, end);
      loop = must(io::Loop::create(watched_threads, GetParam().io_uring));
      restart();
      body();
    });
  }

  template <class Work>
  auto judged_by(const SystemCalls::Judge& judge, const Work& work) {
    const auto end = [this](void*) { calls.set_judge({}); };
    const std::unique_ptr<void, decltype(end)> ending(this, end);
    calls.set_judge(judge);
    return work();
  }

  template <class Work>
  size_t count_calls(long number, const Work& work) {
    size_t count = 0;
    const auto judge = [&](const SystemCalls::Call& call) {
      if (call.number == number) ++count;
      return 0;
    };
    judged_by(judge, work);
    return count;
  }

  SystemCalls calls;
};

}  // namespace testing_local
