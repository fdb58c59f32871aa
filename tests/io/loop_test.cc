#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <latch>
#include <thread>

#include "io/blocking_pool.h"
#include "io/ring.h"
#include "io/socket.h"
#include "io/wakeup.h"

namespace io {
namespace {

using std::chrono::milliseconds;

class LoopTest : public testing::Test {
 protected:
  BlockingPool blocking{4};
  std::unique_ptr<Loop> loop = *Loop::create(blocking);
};

Task<int> one() { co_return 1; }

Task<int> sum_of_ones(int count) {
  int sum = 0;
  for (int i = 0; i < count; ++i) {
    const int next = co_await one();
    sum += next;
  }
  co_return sum;
}

TEST_F(LoopTest, TasksThatFinishAtOnceDoNotGrowTheStack) {
  EXPECT_EQ(loop->block_on(sum_of_ones(300000)), 300000);
}

TEST_F(LoopTest, WakeupKeepsAnEarlyNotificationOnce) {
  Wakeup wakeup;
  wakeup.notify();
  wakeup.notify();
  EXPECT_TRUE(loop->block_on(wakeup.wait()));
  EXPECT_FALSE(loop->block_on(wakeup.wait(milliseconds(1))));
}

TEST_F(LoopTest, WakeupHearsAnotherThread) {
  Wakeup wakeup;
  const std::jthread other([&] { wakeup.notify(); });
  EXPECT_TRUE(loop->block_on(wakeup.wait()));
}

TEST_F(LoopTest, DestroyedJobsDoNotRun) {
  bool ran = false;
  {
    Callback job([&] { ran = true; });
    loop->defer(job);
    Wakeup().notify();
  }
  loop->block_on(sleep_for(milliseconds(1)));
  EXPECT_FALSE(ran);
}

TEST_F(LoopTest, AJobThatDefersItselfLetsTimersRun) {
  int runs = 0;
  Job* self = nullptr;
  Callback job([&] {
    ++runs;
    loop->defer(*self);
  });
  self = &job;
  loop->defer(job);
  loop->block_on(sleep_for(milliseconds(1)));
  EXPECT_GT(runs, 1);
}

Task<> meet_on_blocking_thread(std::latch& everybody, int& returned, Condition& changed) {
  const auto caller = std::this_thread::get_id();
  auto meet = [&] {
    everybody.arrive_and_wait();
    return std::this_thread::get_id();
  };
  const auto worker = co_await offload(meet);
  EXPECT_NE(worker, caller);
  EXPECT_EQ(std::this_thread::get_id(), caller);
  ++returned;
  changed.notify_all();
}

TEST_F(LoopTest, OffloadedCallsRunSideBySideAndReturnToTheLoop) {
  std::latch everybody(4);
  int returned = 0;
  Condition changed;
  for (int i = 0; i < 4; ++i) spawn(meet_on_blocking_thread(everybody, returned, changed));
  while (returned < 4) ASSERT_TRUE(loop->block_on(changed.wait(std::chrono::seconds(60))));
}

Task<> write_then_read(Ring& ring, int fd, uint32_t index, uint32_t& matched, Condition& changed) {
  uint32_t back = ~index;
  auto write = ring.write(fd, std::as_bytes(std::span(&index, 1)), index * sizeof index);
  const auto written = co_await write;
  auto read = ring.read(fd, std::as_writable_bytes(std::span(&back, 1)), index * sizeof index);
  const auto got = co_await read;
  EXPECT_TRUE(written && got && back == index);
  ++matched;
  changed.notify_all();
}

TEST_F(LoopTest, RingTakesMoreOperationsThanItHasEntries) {
  ASSERT_NE(loop->ring(), nullptr) << loop->ring_error()->message();
  const Fd file(memfd_create("ring", 0));
  constexpr uint32_t kOperations = 1000;
  uint32_t matched = 0;
  Condition changed;
  for (uint32_t i = 0; i < kOperations; ++i) {
    spawn(write_then_read(*loop->ring(), file.get(), i, matched, changed));
  }
  while (matched < kOperations) ASSERT_TRUE(loop->block_on(changed.wait(std::chrono::seconds(60))));
}

TEST_F(LoopTest, SocketWaitsTimeOutAndEndAtShutDown) {
  const auto listener = listen_tcp(*Address::parse("127.0.0.1"));
  ASSERT_TRUE(listener);
  Socket socket(*tcp_socket(AF_INET));
  ASSERT_TRUE(loop->block_on(socket.connect(local_address(listener->get()), kForever)));
  EXPECT_EQ(loop->block_on(socket.readable(milliseconds(1))).error().code, ETIMEDOUT);
  loop->post([&] { socket.shut_down(); });
  EXPECT_EQ(loop->block_on(socket.readable()).error().code, ESHUTDOWN);
}

}  // namespace
}  // namespace io
