#include <map>

#include "io/loop_thread.h"
#include "tests/rpc/probe_program.h"

namespace testing_rpc {
namespace {

using rpc::CallbackChannel;

// Keeps the channel of whoever calls it.
class ChannelKeeper final : public rpc::Program {
 public:
  rpc::ProgramInfo info() const override { return {kProbeProgram, {3, 3}, "keeper"}; }
  io::Task<rpc::Status> handle(rpc::Call& call) override {
    channel = call.connection().callbacks();
    co_return rpc::Status::kSuccess;
  }

  std::shared_ptr<CallbackChannel> channel;
};

class CallbackTest : public testing::Test {
 protected:
  static constexpr uint32_t kTcpSlots = 16;

  CallbackTest() {
    server.endpoint.add(keeper);
    EXPECT_TRUE(client.exchange(probe_call(1, Probe::kNull)));
  }
  void TearDown() override {
    server.stop();
    EXPECT_TRUE(server.run_until([&] { return outcomes.size() == started_; }));
  }

  void start(uint32_t xid, io::Duration timeout = io::kForever) {
    ++started_;
    call(xid, timeout);
  }
  void start_on(io::LoopThread& worker, uint32_t xid) {
    ++started_;
    worker.loop().post([this, xid] { call(xid, io::kForever); });
  }

  void answer(uint32_t xid) {
    const auto reply = probe_reply(xid, Probe::kCount, xid);
    ASSERT_TRUE(client.send({reply}));
  }

  // 0 for the reply that answer() sends, or an error number.
  int outcome_of(uint32_t xid) {
    EXPECT_TRUE(server.run_until([&] { return outcomes.contains(xid); }));
    return outcomes[xid];
  }

  std::unique_ptr<io::LoopThread> start_worker() {
    return must(io::LoopThread::start("other", server.blocking, io::UseIoUring::kNo,
                                      [](const io::LoopThread::RunLoop& run_loop) {
                                        run_loop();
                                        return io::Result<void>();
                                      }));
  }

  ChannelKeeper keeper;
  TestServer server;
  TestClient client{server.address};
  std::map<uint32_t, int> outcomes;

 private:
  io::Detached call(uint32_t xid, io::Duration timeout) {
    auto calling = keeper.channel->call(callback_with(xid), {.timeout = timeout});
    const auto reply = co_await calling;
    int outcome = reply ? EBADMSG : reply.error().code;
    if (reply && *reply == probe_reply(xid, Probe::kCount, xid)) outcome = 0;
    server.loop->post([this, xid, outcome] { outcomes[xid] = outcome; });
  }

  size_t started_ = 0;
};

TEST_F(CallbackTest, EachCallerGetsItsOwnAnswerInAnyOrder) {
  for (const uint32_t xid : {1, 2}) start(xid);
  for (const uint32_t xid : {1, 2}) EXPECT_EQ(client.receive(), callback_with(xid));
  answer(3);
  answer(2);
  EXPECT_EQ(outcome_of(2), 0);
  EXPECT_EQ(outcomes.size(), 1);
  answer(1);
  EXPECT_EQ(outcome_of(1), 0);
}

TEST_F(CallbackTest, AnotherWorkerCallsAndHearsOfTheClose) {
  const auto worker = start_worker();
  for (const uint32_t xid : {1, 2}) start_on(*worker, xid);
  for (const uint32_t xid : {1, 2}) EXPECT_EQ(client.receive(), callback_with(xid));
  answer(1);
  EXPECT_EQ(outcome_of(1), 0);
  server.stop();
  EXPECT_EQ(outcome_of(2), ENOTCONN);
  start_on(*worker, 3);
  EXPECT_EQ(outcome_of(3), ENOTCONN);
}

TEST_F(CallbackTest, ThoseBeyondTheTransportsSlotsWaitUpToALimit) {
  constexpr uint32_t kRoom = kTcpSlots + CallbackChannel::kMaxWaiting;
  for (uint32_t xid = 0; xid <= kRoom; ++xid) start(xid);
  EXPECT_EQ(outcome_of(kRoom), ENOBUFS);
  for (uint32_t xid = 0; xid < kTcpSlots; ++xid) EXPECT_EQ(client.receive(), callback_with(xid));
  EXPECT_EQ(client.exchange(probe_call(2, Probe::kNull)), probe_reply(2, Probe::kNull));
  answer(3);
  EXPECT_EQ(client.receive(), callback_with(kTcpSlots));
}

TEST_F(CallbackTest, OneThatTimesOutKeepsItsSlotIfSentAndIsNeverSentOtherwise) {
  constexpr uint32_t kUnsent = 100;
  constexpr uint32_t kPatient = 101;
  for (uint32_t xid = 0; xid < kTcpSlots; ++xid) start(xid, std::chrono::milliseconds(1));
  start(kUnsent, std::chrono::milliseconds(1));
  for (uint32_t xid = 0; xid < kTcpSlots; ++xid) {
    EXPECT_EQ(client.receive(), callback_with(xid));
    EXPECT_EQ(outcome_of(xid), ETIMEDOUT);
  }
  EXPECT_EQ(outcome_of(kUnsent), ETIMEDOUT);
  start(kPatient);
  EXPECT_EQ(client.exchange(probe_call(2, Probe::kNull)), probe_reply(2, Probe::kNull));
  answer(0);
  EXPECT_EQ(client.receive(), callback_with(kPatient));
}

TEST_F(CallbackTest, AnAnswerThatIsTooLargeFailsItsCall) {
  start(1);
  ASSERT_TRUE(client.receive());
  const auto reply = probe_reply(1, Probe::kList, CallbackChannel::kMaxRecordBytes);
  ASSERT_TRUE(client.send({reply}));
  EXPECT_EQ(outcome_of(1), EMSGSIZE);
}

}  // namespace
}  // namespace testing_rpc
