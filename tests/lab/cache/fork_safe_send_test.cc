// With fork safety on real verbs, a child has cached pages, and the parent's key still names its
// own.
#include <gtest/gtest.h>
#include <rdmapool/registration_cache.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "tests/lab/cache/loopback.h"

namespace rdmapool::testing {
namespace {

void send_before_and_after_a_fork() {
  setenv("RDMAV_FORK_SAFE", "1", 1);
  const auto domain = *ProtectionDomain::allocate(*Device::open());
  const auto cache = std::move(*RegistrationCache::create(domain));
  Loopback link(domain);
  const Mapping memory(kPage);
  const auto arrives_filled_with = [&](char byte) {
    std::memset(memory.data(), byte, kPage);
    const auto lease = cache->acquire(memory.data(), kPage, Access::kNone);
    return lease && link.send(memory.data(), kPage, lease->lkey()) == std::string(kPage, byte);
  };
  require(arrives_filled_with('a'), "the send before the fork");

  const pid_t child = fork();
  require(child >= 0, "fork");
  if (child == 0) {
    raise(SIGSTOP);
    _exit(*memory.data() == 'a' ? 0 : 1);
  }
  waitpid(child, nullptr, WUNTRACED);
  const bool arrived = arrives_filled_with('b');
  kill(child, SIGCONT);
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0, "the child's copy");
  require(arrived && cache->stats().hits == 1, "a hit after the fork");
  _exit(0);
}

// In a new run of this program, because fork safety must come before the first registration.
TEST(ForkSafeSend, TheChildHasItsCopyAndThePeerReceivesTheParentsNewBytes) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(send_before_and_after_a_fork(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace rdmapool::testing
