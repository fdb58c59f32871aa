// Back-pressure at max_size.
#include <deque>

#include "tests/rdma/pool/fixture.h"

namespace rdmapool::testing {
namespace {

// A buffer that takes a whole region of 1 MiB under every strategy.
constexpr size_t kMostOfARegion = 896 * kKiB;

using Waiting = StrategyTest;
INSTANTIATE_TEST_SUITE_P(, Waiting, kEveryStrategy, strategy_name);

TEST_P(Waiting, WithRoomTheAnswerIsImmediate) {
  start();
  for (int round = 0; round < 2; ++round) {
    RecordingWaiter waiter;
    pool->wait(waiter, 100, {.zeroed = true});
    ASSERT_EQ(waiter.calls, 1);
    EXPECT_EQ(std::exchange(waiter.buffer.bytes()[99], std::byte{1}), std::byte{0});
    EXPECT_FALSE(pool->cancel(waiter));
  }
  EXPECT_EQ(pool->stats().waits, 0);
}

TEST_P(Waiting, FirstComeIsFirstServed) {
  start("max_size=4M");
  auto held = fill(kMostOfARegion);
  RecordingWaiter waiters[3];
  for (RecordingWaiter& waiter : waiters) pool->wait(waiter, kMostOfARegion);
  EXPECT_EQ(pool->stats().waiting, 3);
  for (RecordingWaiter& waiter : waiters) {
    EXPECT_EQ(waiter.calls, 0);
    held.pop_back();
    EXPECT_EQ(waiter.calls, 1);
    EXPECT_EQ(waiter.buffer.size(), kMostOfARegion);
  }
  EXPECT_EQ(pool->stats().waits, 3);
  EXPECT_EQ(pool->stats().waiting, 0);
}

TEST_P(Waiting, ALargeWaiterIsNotOvertaken) {
  start("max_size=4M");
  auto held = fill(4096);
  RecordingWaiter large;
  RecordingWaiter small;
  pool->wait(large, 3 * kMiB);
  pool->wait(small, 4096);
  while (large.calls == 0) {
    ASSERT_FALSE(held.empty());
    ASSERT_EQ(small.calls, 0);
    ASSERT_FALSE(pool->allocate(4096).ok());
    held.pop_back();
  }
  EXPECT_TRUE(large.buffer);
  large.buffer.reset();
  EXPECT_TRUE(small.buffer);
}

TEST_P(Waiting, MemoryInAnIdleThreadsCacheIsTakenBack) {
  start("max_size=4M");
  std::deque<ParkedThread> others;
  for (int thread = 0; thread < 3; ++thread) others.emplace_back([this] { take_many(8, 4096); });
  RecordingWaiter waiter;
  pool->wait(waiter, 3 * kMiB + 1);
  EXPECT_TRUE(waiter.buffer);
}

TEST_P(Waiting, AFreeOnAThreadWithACacheReachesTheWaiter) {
  start("max_size=4M");
  Buffer held = std::move(take_many(4, 4096).back());
  // With direct, the waiter needs every page; with the others, every region.
  const size_t bytes = strategy == Strategy::kDirect ? 4 * kMiB : 3 * kMiB + 512 * kKiB;
  RecordingWaiter waiter;
  pool->wait(waiter, bytes, {.partition = must(pool->add_partition({}))});
  ASSERT_EQ(waiter.calls, 0);
  held.reset();
  EXPECT_TRUE(waiter.buffer);
}

TEST_P(Waiting, CancellingTheFirstServesTheNext) {
  start("max_size=4M");
  const Buffer held = take(kMostOfARegion);
  RecordingWaiter large;
  RecordingWaiter middle;
  RecordingWaiter last;
  pool->wait(large, 3 * kMiB + 512 * kKiB);
  pool->wait(middle, 100);
  pool->wait(last, 100);
  EXPECT_TRUE(pool->cancel(middle));
  EXPECT_FALSE(pool->cancel(middle));
  EXPECT_EQ(last.calls, 0);
  EXPECT_TRUE(pool->cancel(large));
  EXPECT_TRUE(last.buffer);
  EXPECT_EQ(large.calls + middle.calls, 0);
}

TEST_P(Waiting, WhatWaitingCannotHelpFailsAtOnce) {
  start("max_size=4M");
  const auto held = fill(kMostOfARegion);
  RecordingWaiter queued;
  pool->wait(queued, kMostOfARegion);
  RecordingWaiter hopeless;
  pool->wait(hopeless, 5 * kMiB);
  EXPECT_EQ(hopeless.error, ENOMEM);
  pool->wait(hopeless, 0);
  EXPECT_EQ(hopeless.error, EINVAL);
  EXPECT_EQ(hopeless.calls, 2);
  EXPECT_TRUE(pool->cancel(queued));
}

TEST_P(Waiting, ChangingTheCapAnswersWaiters) {
  start("max_size=4M");
  const auto held = fill(kMostOfARegion);
  RecordingWaiter served;
  pool->wait(served, kMostOfARegion);
  change("max_size=5M");
  EXPECT_TRUE(served.buffer);
  RecordingWaiter refused;
  pool->wait(refused, 3 * kMiB);
  change("max_size=2M");
  EXPECT_EQ(refused.error, ENOMEM);
}

TEST_P(Waiting, DestroyingThePoolCancelsWaiters) {
  start("max_size=4M");
  const auto held = fill(kMostOfARegion);
  RecordingWaiter waiter;
  pool->wait(waiter, kMostOfARegion);
  pool.reset();
  EXPECT_EQ(waiter.calls, 1);
  EXPECT_EQ(waiter.error, ECANCELED);
}

// Drops its buffer at once, which readies the next, and uses the pool from the callback.
class HastyWaiter final : public Waiter {
 public:
  void on_ready(Result<Buffer> buffer) noexcept override {
    static int depth = 0;
    EXPECT_EQ(++depth, 1);
    waiting_then = pool->stats().waiting;
    if (buffer) buffer->reset();
    --depth;
  }

  Pool* pool = nullptr;
  size_t waiting_then = SIZE_MAX;
};

TEST_P(Waiting, ALongQueueIsServedWithoutRecursion) {
  start("max_size=1M");
  Buffer held = take(kMostOfARegion);
  std::vector<HastyWaiter> waiters(200);
  for (HastyWaiter& waiter : waiters) {
    waiter.pool = pool.get();
    pool->wait(waiter, kMostOfARegion);
  }
  held.reset();
  for (size_t index = 0; index < waiters.size(); ++index) {
    EXPECT_EQ(waiters[index].waiting_then, waiters.size() - 1 - index);
  }
}

TEST_P(Waiting, AWaiterThatWasAnsweredInTheSameBatchCannotBeCancelled) {
  struct Canceller final : Waiter {
    void on_ready(Result<Buffer> /*buffer*/) noexcept override {
      EXPECT_FALSE(pool->cancel(next));
      EXPECT_EQ(next.calls, 0);
    }
    Pool* pool = nullptr;
    RecordingWaiter next;
  };
  start("max_size=4M");
  const auto held = fill(kMostOfARegion);
  Canceller first;
  first.pool = pool.get();
  pool->wait(first, kMostOfARegion);
  pool->wait(first.next, kMostOfARegion);
  change("max_size=16M");
  EXPECT_EQ(first.next.calls, 1);
}

}  // namespace
}  // namespace rdmapool::testing
