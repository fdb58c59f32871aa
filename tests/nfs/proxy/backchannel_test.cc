#include "rpc/dispatch/callback_channel.h"
#include "rpc/rdma/settings.h"
#include "tests/nfs/proxy/fixture.h"

namespace testing_upstream {
namespace {

constexpr rpc::Procedure kCallback{0x40000000, 1, 1};
constexpr uint32_t kCredits = rpc::rdma::Settings::kBackchannelCredits;

class Callbacks : public ProxyTest {
 protected:
  void open_session() {
    start();
    relay(submit(plain_call(1, kCompound)), plain_reply(1));
  }
  // Everything that the upstream sent before has been dealt with once this returns.
  void catch_up() { relay(submit(plain_call(2)), plain_reply(2)); }
};

TEST_F(Callbacks, CrossBothWaysBesideACallWithTheSameXid) {
  start();
  testing_rpc::TestClient client(server.address);
  const Wire call = plain_call(7, kCompound);
  ASSERT_TRUE(client.send({call}));
  ASSERT_TRUE(link().receive());
  link().send_in_fragments(plain_call(7, kCallback), 10);
  EXPECT_EQ(client.receive(), plain_call(7, kCallback));
  const Wire answer = plain_reply(7, 11);
  ASSERT_TRUE(client.send({answer}));
  EXPECT_EQ(link().receive(), answer);
  link().send(plain_reply(7, 22));
  EXPECT_EQ(client.receive(), plain_reply(7, 22));
  EXPECT_EQ(stats().callbacks, 1U);
  EXPECT_EQ(stats().callback_replies, 1U);
}

TEST_F(Callbacks, StayWithinTheCreditsOfRdma) {
  open_session();
  for (uint32_t xid = 0; xid <= kCredits; ++xid) link().send(plain_call(xid, kCallback));
  catch_up();
  EXPECT_EQ(chunked_client->callbacks.size(), kCredits);
  submit(plain_reply(0));
  EXPECT_EQ(link().receive(), plain_reply(0));
  ASSERT_EQ(chunked_client->callbacks.size(), kCredits + 1);
  EXPECT_EQ(chunked_client->callbacks.back(), plain_call(kCredits, kCallback));
}

TEST_F(Callbacks, AnAnswerThatNobodyAskedForIsNotPassedOn) {
  open_session();
  submit(plain_reply(55));
  submit(plain_call(2));
  EXPECT_EQ(link().receive(), plain_call(2));
}

TEST_F(Callbacks, OneThatCannotBeCarriedIsRefusedAtOnce) {
  using rpc::CallbackChannel;
  open_session();
  for (const size_t bytes : {ChunkedClient::kInlineBytes, CallbackChannel::kMaxRecordBytes}) {
    link().send(Builder::call(5, kCallback).fixed(bytes).wire());
    EXPECT_EQ(link().receive(), Builder::reply(5, rpc::Status::kSystemError).wire());
  }
  constexpr uint32_t kRoom = kCredits + CallbackChannel::kMaxWaiting;
  for (uint32_t xid = 0; xid <= kRoom; ++xid) link().send(plain_call(xid, kCallback));
  EXPECT_EQ(link().receive(), Builder::reply(kRoom, rpc::Status::kSystemError).wire());
}

}  // namespace
}  // namespace testing_upstream
