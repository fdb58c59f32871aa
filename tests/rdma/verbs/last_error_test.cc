#include "rdma/verbs/last_error.h"

#include <pthread.h>

#include <string>
#include <thread>

#include "tests/rdma/support/checks.h"

namespace rdmapool::testing {
namespace {

TEST(LastError, EachThreadHasItsOwnAtOneAddress) {
  detail::report(Error::fixed(EIO, "the first thread's"));
  std::thread([] {
    const char* const before = detail::last_error();
    EXPECT_STREQ(before, "");
    EXPECT_EQ(detail::report(Error(EBUSY, "the second thread's")), EBUSY);
    EXPECT_STREQ(before, "the second thread's");
  }).join();
  EXPECT_STREQ(detail::last_error(), "the first thread's");
}

TEST(LastError, ALongMessageIsCut) {
  detail::report(Error(EIO, std::string(1000, 'x')));
  EXPECT_EQ(detail::last_error(), std::string(383, 'x'));
}

TEST(LastError, WorksWhileAThreadEnds) {
  detail::null_argument();  // The library's key is then the older, and is destroyed first.
  pthread_key_t key{};
  const auto fail_once_more = [](void* seen) {
    detail::report(Error::fixed(EIO, "late"));
    *static_cast<std::string*>(seen) = detail::last_error();
  };
  ASSERT_EQ(pthread_key_create(&key, fail_once_more), 0);
  std::string seen;
  std::thread([&] {
    detail::null_argument();
    pthread_setspecific(key, &seen);
  }).join();
  EXPECT_EQ(seen, "late");
  pthread_key_delete(key);
}

}  // namespace
}  // namespace rdmapool::testing
