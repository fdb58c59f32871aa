// What keeps a file system that does not answer from holding up others.
#include <gtest/gtest.h>

#include "io/blocking_pool.h"
#include "io/idle_priority.h"
#include "io/prober.h"
#include "io/ring.h"

namespace io {
namespace {

TEST(Prober, LeavesOnlyAFewCallsBehindForEachSubject) {
  constexpr auto kLong = std::chrono::minutes(1);
  Prober prober;
  std::promise<void> release;
  const auto hang = [released = release.get_future().share()] {
    released.wait();
    return 0;
  };
  const auto answer = [] { return 7; };
  for (size_t left = 0; left < Prober::kMaxLeftBehind; ++left) {
    EXPECT_EQ(prober.call("stuck", kLong, answer), 7);
    EXPECT_EQ(prober.call("stuck", std::chrono::milliseconds(1), hang), std::nullopt);
  }
  EXPECT_EQ(prober.call("stuck", kLong, answer), std::nullopt);
  EXPECT_EQ(prober.call("other", kLong, answer), 7);
  release.set_value();
  const auto deadline = Clock::now() + kLong;
  while (!prober.call("stuck", kLong, answer)) ASSERT_LT(Clock::now(), deadline);
}

TEST(IdlePriority, NeverOutlastsItsWorkOrPassesToANewThread) {
  const int usual = sched_getscheduler(0);
  std::promise<void> submitted;
  std::promise<int> policy_of_job;
  const std::future<void> was_submitted = submitted.get_future();
  std::future<int> policy = policy_of_job.get_future();
  Callback job([&] {
    was_submitted.wait();
    policy_of_job.set_value(sched_getscheduler(0));
  });
  BlockingPool blocking;
  {
    const IdlePriority priority(true);
    blocking.submit(job);
  }
  submitted.set_value();
  EXPECT_EQ(policy.get(), usual);
  EXPECT_EQ(sched_getscheduler(0), usual);
}

TEST(WriteClaim, IsForOneDeviceAtATime) {
  BlockingPool blocking;
  const auto loop = std::move(*Loop::create(blocking));
  ASSERT_NE(loop->ring(), nullptr) << loop->ring_error()->message();
  Ring& ring = *loop->ring();
  {
    const Ring::WriteClaim first(ring, 1);
    EXPECT_TRUE(first);
    EXPECT_TRUE(Ring::WriteClaim(ring, 1));
    EXPECT_FALSE(Ring::WriteClaim(ring, 2));
  }
  EXPECT_TRUE(Ring::WriteClaim(ring, 2));
}

}  // namespace
}  // namespace io
