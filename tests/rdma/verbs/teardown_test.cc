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
