// When a pool must leave its regions alone: in a forked child, and while a key stays valid.
#include <rdmapool/pool.h>
#include <rdmapool/verbs.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/rdma/verbs/stub_verbs.h"

namespace rdmapool::testing {
namespace {

class Teardown : public WithStubVerbs {
 protected:
  static bool is_mapped(void* page) { return msync(page, 1, MS_ASYNC) == 0; }

  std::unique_ptr<Pool> pool = must(Pool::create({.max_size = 64 * kMiB}));
  DeviceId device = must(pool->attach(ProtectionDomain::borrow(pd())));
};

TEST_F(Teardown, AForkedChildDeregistersNothing) {
  Buffer live = must(pool->allocate(3 * kMiB));
  must(pool->allocate(4 * kMiB));
  ASSERT_EQ(registered.size(), 2);
  const pid_t child = fork();
  if (child == 0) {
    pool->trim();
    pool->detach(device);
    const bool destroyed = Pool::destroy(pool).ok();
    live.reset();
    _exit(destroyed && registered.size() == 2 ? 0 : 1);
  }
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  pool.reset();
}

TEST_F(Teardown, AForkedChildIsRefusedMemoryThatItDoesNotHave) {
  struct Refused final : Waiter {
    void on_ready(Result<Buffer> buffer) noexcept override { refused = fails_with(buffer, ECHILD); }
    bool refused = false;
  } waiter;
  must(pool->allocate(4096));  // This thread now has one cached.
  const pid_t child = fork();
  if (child == 0) {
    pool->wait(waiter, 4096);
    const bool refused = fails_with(pool->allocate(4096), ECHILD, "after the fork") &&
                         fails_with(pool->allocate(9 * kMiB), ECHILD) && waiter.refused &&
                         fails_with(pool->add_partition({}), ECHILD) &&
                         fails_with(pool->reconfigure(pool->settings()), ECHILD) &&
                         fails_with(pool->attach(ProtectionDomain::borrow(pd())), ECHILD);
    const auto own = must(Pool::create({.max_size = 8 * kMiB}));
    for (int round = 0; round < 2; ++round) must(own->allocate(4096)).bytes().back() = {};
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(pool->allocate(4096).ok());
  pool.reset();
}

TEST_F(Teardown, OnlyABusyRegionStaysMapped) {
  for (const int code : {0, EIO, EBUSY}) {
    deregister_with = code;
    std::byte* address = must(pool->allocate(kMiB)).data();
    pool->trim();
    EXPECT_EQ(is_mapped(address), code == EBUSY) << code;
  }
}

}  // namespace
}  // namespace rdmapool::testing
