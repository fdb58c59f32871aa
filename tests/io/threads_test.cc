#include <gtest/gtest.h>
#include <pthread.h>

#include "io/blocking_pool.h"
#include "io/loop_thread.h"
#include "io/waiter_queue.h"

namespace io {
namespace {

class Threads : public testing::Test {
 protected:
  std::unique_ptr<LoopThread> start_idle_thread() {
    const auto body = [](const LoopThread::RunLoop& run_loop) {
      run_loop();
      return Result<void>();
    };
    return std::move(*LoopThread::start("idle", blocking_, UseIoUring::kNo, body));
  }

  BlockingPool blocking_;
  std::unique_ptr<Loop> loop_ = std::move(*Loop::create(blocking_, UseIoUring::kNo));
  std::mutex mutex_;
  WaiterQueue<int> queue_;
};

TEST_F(Threads, ALoopThreadIsSetUpWhenStartReturnsAndTornDownWhenDestroyed) {
  std::array<char, 16> name{};
  Loop* own_loop = nullptr;
  bool torn_down = false;
  auto thread = LoopThread::start("helper", blocking_, UseIoUring::kNo,
                                  [&](const LoopThread::RunLoop& run_loop) {
                                    pthread_getname_np(pthread_self(), name.data(), name.size());
                                    own_loop = &Loop::current();
                                    run_loop();
                                    torn_down = true;
                                    return Result<void>();
                                  });
  ASSERT_TRUE(thread);
  EXPECT_STREQ(name.data(), "helper");
  EXPECT_EQ(own_loop, &(*thread)->loop());
  EXPECT_NE(own_loop, loop_.get());
  EXPECT_FALSE(torn_down);
  thread->reset();
  EXPECT_TRUE(torn_down);
}

TEST_F(Threads, ALoopThreadThatCannotBeSetUpGivesItsError) {
  const auto body = [](const LoopThread::RunLoop&) -> Result<void> {
    return Error::fixed(ENOSPC, "no room");
  };
  const auto thread = LoopThread::start("helper", blocking_, UseIoUring::kNo, body);
  ASSERT_FALSE(thread);
  EXPECT_EQ(thread.error().code(), ENOSPC);
}

TEST_F(Threads, AnotherThreadAnswersEveryWaiter) {
  Waiter<int> first(mutex_);
  Waiter<int> second(mutex_);
  queue_.push(first);
  queue_.push(second);
  const auto thread = start_idle_thread();
  thread->loop().post([this] {
    const std::lock_guard lock(mutex_);
    queue_.answer_all(7);
  });
  for (Waiter<int>* waiter : {&first, &second}) {
    EXPECT_TRUE(loop_->block_on(waiter->wait()));
    EXPECT_EQ(waiter->take_answer(), 7);
  }
  EXPECT_TRUE(queue_.empty());
}

TEST_F(Threads, OnlyTheFirstWaiterIsWokenAndOneThatIsDestroyedLeaves) {
  std::optional<Waiter<int>> first(std::in_place, mutex_);
  Waiter<int> second(mutex_);
  queue_.push(*first);
  queue_.push(second);
  queue_.wake_first();
  EXPECT_TRUE(loop_->block_on(first->wait()));
  EXPECT_EQ(first->take_answer(), std::nullopt);
  EXPECT_FALSE(loop_->block_on(second.wait(std::chrono::milliseconds(1))));
  EXPECT_TRUE(queue_.is_first(*first));
  first.reset();
  EXPECT_TRUE(queue_.is_first(second));
}

}  // namespace
}  // namespace io
