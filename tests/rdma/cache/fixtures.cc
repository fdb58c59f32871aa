#include "tests/rdma/cache/fixtures.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cmath>
#include <cstring>
#include <fstream>

// Children of the fork tests start a reader of their own.
extern "C" const char* __tsan_default_options() { return "die_after_fork=0"; }
extern "C" int __libc_mallopt(int parameter, int value);

namespace rdmapool::testing {
namespace {

constexpr unsigned kWatchdogSeconds = 120;

// With one arena, a reader that allocated would wait for the very thread that waits for it.
[[maybe_unused]] const int one_arena = __libc_mallopt(M_ARENA_MAX, 1);

// The thread sanitizer stops a child whose new thread reuses the stack of one of the parent's.
void ask_for_larger_stacks() {
  pthread_attr_t attributes;
  size_t bytes = 0;
  pthread_getattr_default_np(&attributes);
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_setstacksize(&attributes, 2 * bytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

}  // namespace

void UserfaultTest::SetUp() {
  const long fd = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
  if (fd < 0) GTEST_SKIP() << "this system forbids userfaultfd: " << std::strerror(errno);
  close(static_cast<int>(fd));
  alarm(kWatchdogSeconds);
}

void UserfaultTest::TearDown() { alarm(0); }

void CacheTest::SetUp() {
  UserfaultTest::SetUp();
  if (IsSkipped()) return;
  open({});
  const auto status = cache->notifier_status();
  ASSERT_TRUE(status) << status.error().message();
}

void CacheTest::TearDown() {
  if (cache) {
    EXPECT_EQ(cache->stats().leases, 0U);
  }
  cache.reset();
  EXPECT_EQ(device.live, 0U);
  UserfaultTest::TearDown();
}

void CacheTest::open(const CacheSettings& settings) {
  cache = std::move(*RegistrationCache::create(ProtectionDomain::borrow(device.pd()), settings));
}

Lease CacheTest::lease(const void* address, size_t bytes, Access access) {
  auto acquired = cache->acquire(address, bytes, access);
  if (acquired) return std::move(*acquired);
  ADD_FAILURE() << acquired.error().message();
  return {};
}

bool passes_in_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  require(child >= 0, "fork");
  if (child == 0) {
    alarm(kWatchdogSeconds / 2);
    ask_for_larger_stacks();
    body();
    std::fflush(nullptr);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

bool is_enrolled(const void* address) {
  const auto wanted = reinterpret_cast<uintptr_t>(address);
  std::ifstream smaps("/proc/self/smaps");
  bool inside = false;
  for (std::string line; std::getline(smaps, line);) {
    char* rest = nullptr;
    const uintptr_t begin = std::strtoul(line.c_str(), &rest, 16);
    if (*rest == '-') inside = begin <= wanted && wanted < std::strtoul(rest + 1, nullptr, 16);
    if (inside && line.starts_with("VmFlags:")) return line.find(" uw") != std::string::npos;
  }
  return false;
}

size_t random_size(std::mt19937& random, size_t least, size_t most) {
  const double ratio = static_cast<double>(most) / static_cast<double>(least);
  const double factor = std::pow(ratio, std::uniform_real_distribution<>()(random));
  return static_cast<size_t>(static_cast<double>(least) * factor);
}

}  // namespace rdmapool::testing
