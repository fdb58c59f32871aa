#include "tests/rpc/probe_program.h"

namespace testing_rpc {
namespace {

using rpc::Status;

std::optional<Status> status_of(TestClient& client, const rpc::XdrWriter& call) {
  const auto reply = client.exchange(call);
  if (!reply) return std::nullopt;
  rpc::XdrReader in(*reply);
  return rpc::decode_reply(in);
}

rpc::XdrWriter null_call_with(size_t word, uint32_t value) {
  rpc::XdrWriter call = probe_call(1, Probe::kNull);
  call.overwrite_u32(4 * word, value);
  return call;
}

TEST(Endpoint, SaysWhatItCannotServe) {
  ProbeServer server;
  TestClient client(server.address);
  EXPECT_EQ(status_of(client, null_call_with(2, 3)), Status::kRpcMismatch);
  EXPECT_EQ(status_of(client, null_call_with(3, 77)), Status::kProgramUnavailable);
  EXPECT_EQ(status_of(client, null_call_with(5, 99)), Status::kProcedureUnavailable);
  EXPECT_EQ(status_of(client, null_call_with(6, 6)), Status::kAuthTooWeak);
  EXPECT_EQ(status_of(client, null_call_with(6, 1)), Status::kBadCredentials);
  EXPECT_EQ(status_of(client, probe_call(1, Probe::kGet)), Status::kGarbageArguments);

  rpc::XdrWriter mismatch;
  rpc::encode_reply(mismatch, 1, Status::kVersionMismatch, {2, 3});
  EXPECT_TRUE(same(client.exchange(null_call_with(4, 4)), mismatch.xdr()));
}

TEST(ReplyCache, ARepeatOnANewConnectionGetsTheFirstReply) {
  ProbeServer server;
  for (int attempt = 0; attempt < 2; ++attempt) {
    TestClient client(server.address);
    EXPECT_TRUE(
        same(client.exchange(probe_call(5, Probe::kCount)), probe_reply(5, Probe::kCount, 1)));
  }
  EXPECT_EQ(server.endpoint.counters().replayed_replies.get(), 1);
}

TEST(ReplyCache, ARepeatWaitsForTheFirstCall) {
  ProbeServer server;
  server.program.set_gate(false);
  const auto call = probe_call(5, Probe::kCount);
  {
    TestClient first(server.address);
    ASSERT_TRUE(first.send(call.message()));
    ASSERT_TRUE(server.run_until([&] { return server.program.counted == 1; }));
  }
  TestClient second(server.address);
  ASSERT_TRUE(second.send(call.message()));
  ASSERT_TRUE(server.run_until([&] { return server.endpoint.counters().tcp.calls.get() == 2; }));
  server.program.set_gate(true);
  EXPECT_TRUE(same(second.receive(), probe_reply(5, Probe::kCount, 1)));
  EXPECT_EQ(server.program.counted, 1);
}

TEST(ReplyCache, OtherClientsAndOtherArgumentsAreNoRepeat) {
  ProbeServer server;
  TestClient client(server.address);
  TestClient other(server.address, "127.0.0.2");
  client.exchange(probe_call(5, Probe::kCount, 1));
  client.exchange(probe_call(5, Probe::kCount, 2));
  other.exchange(probe_call(5, Probe::kCount, 1));
  EXPECT_EQ(server.program.counted, 3);
}

TEST(ReplyCache, ForgetsTheOldestWhenFull) {
  ProbeServer server;
  TestClient client(server.address);
  constexpr uint32_t kCalls = rpc::ReplyCache::kDefaultEntriesPerProcedure + 64;
  for (uint32_t xid = 1; xid <= kCalls; ++xid) client.exchange(probe_call(xid, Probe::kCount));
  client.exchange(probe_call(100, Probe::kCount));
  EXPECT_EQ(server.program.counted, kCalls);
  client.exchange(probe_call(1, Probe::kCount));
  EXPECT_EQ(server.program.counted, kCalls + 1);
}

TEST(Endpoint, ShutDownLetsCallsInFlightFinish) {
  ProbeServer server;
  server.program.set_gate(false);
  TestClient client(server.address);
  ASSERT_TRUE(client.send(probe_call(5, Probe::kCount).message()));
  ASSERT_TRUE(server.run_until([&] { return server.program.counted == 1; }));
  server.loop->post([&] { server.program.set_gate(true); });
  server.run(server.endpoint.shut_down(kPatience));
  EXPECT_TRUE(same(client.receive(), probe_reply(5, Probe::kCount, 1)));
  EXPECT_FALSE(client.receive());
}

}  // namespace
}  // namespace testing_rpc
