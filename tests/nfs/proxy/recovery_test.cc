#include "nfs/proxy/reserved_ports.h"
#include "tests/nfs/proxy/fixture.h"

namespace testing_upstream {
namespace {

using nfs::proxy::Stats;

class Recovery : public ProxyTest {
 protected:
  void reconnect() {
    chunked_client->close("the test says so");
    chunked_client = std::make_shared<ChunkedClient>(server.endpoint);
  }
};

TEST_F(Recovery, CallsWaitUntilTheUpstreamIsUp) {
  start_proxy();
  ChunkedCall& call = submit(plain_call(1));
  ASSERT_TRUE(count_reaches(&Stats::connect_failures, 3));
  EXPECT_FALSE(call.answered.has_value());
  upstream.listen();
  relay(call, plain_reply(1));
}

TEST_F(Recovery, AClientThatLeavesEndsTheWait) {
  start_proxy();
  ChunkedCall& call = submit(plain_call(1, kRename));
  ASSERT_TRUE(count_reaches(&Stats::connect_failures, 1));
  reconnect();
  EXPECT_FALSE(await(call));
}

TEST_F(Recovery, ALostUpstreamMakesTheClientReconnectAndGivesItNoError) {
  constexpr uint32_t kMarkOfAWholeReply = 0x80000000 + 44 + 8192;
  start();
  ChunkedCall& read = submit(read3_call(1, 8192), {8192});
  ChunkedCall& rename = submit(plain_call(2, kRename));
  ASSERT_TRUE(link().receive());
  link().send_raw(
      Builder().words({kMarkOfAWholeReply, 1, 1, 0, 0, 0, 0, 0, 0, 8192, 0, 8192, 5}).wire());
  first_link.reset();
  EXPECT_FALSE(await(read));
  EXPECT_FALSE(await(rename));
  EXPECT_TRUE(chunked_client->is_closed());
  reconnect();
  relay(submit(plain_call(2, kRename)), plain_reply(2));
  EXPECT_EQ(stats().connections_lost, 1U);
}

TEST_F(Recovery, AnIdleClientHearsOfALostUpstream) {
  start();
  relay(submit(plain_call(1, kCompound)), plain_reply(1));
  first_link.reset();
  EXPECT_TRUE(server.run_until([&] { return chunked_client->is_closed(); }));
}

TEST_F(Recovery, AResentRenameGetsTheFirstAnswer) {
  start();
  submit(plain_call(1, kRename));
  ASSERT_TRUE(link().receive());
  reconnect();
  ChunkedCall& early = submit(plain_call(1, kRename));
  link().send(plain_reply(1, 1234));
  ASSERT_TRUE(await(early));
  EXPECT_EQ(early.reply(), plain_reply(1, 1234));
  EXPECT_TRUE(link().is_closed_by_proxy());

  ChunkedCall& late = submit(plain_call(1, kRename));
  ASSERT_TRUE(await(late));
  EXPECT_EQ(late.reply(), plain_reply(1, 1234));
  EXPECT_EQ(stats().forwarded_calls, 1U);
  EXPECT_EQ(stats().drained_replies, 1U);
}

TEST_F(Recovery, ARenameThatTheUpstreamDroppedIsSentAgainWhereItWouldBeKnown) {
  settings.timeouts.resend = std::chrono::milliseconds(20);
  start();
  submit(plain_call(1, kRename));
  ASSERT_TRUE(link().receive());
  reconnect();
  relay(submit(plain_call(1, kRename)), plain_reply(1, 1234));
  EXPECT_EQ(stats().connects, 1U);
}

TEST_F(Recovery, AConnectThatTimesOutMovesToAnotherSourcePort) {
  settings.reserved_port = nfs::proxy::check_reserved_ports().ok();
  if (!settings.reserved_port) GTEST_SKIP() << "it needs root";
  settings.timeouts.connect = std::chrono::milliseconds(50);
  const uint16_t first_port =
      nfs::proxy::ReservedPorts(io::Address::parse("127.0.0.1")->host()).at(0);
  upstream.ignore_source_port(first_port);
  start();
  relay(submit(plain_call(1)), plain_reply(1));
  EXPECT_NE(link().peer.port(), first_port);
}

TEST_F(Recovery, DrainingEndsInTimeAndTheResentCallIsThenForwarded) {
  settings.timeouts.drain = std::chrono::milliseconds(20);
  start();
  submit(plain_call(1, kRename));
  ASSERT_TRUE(link().receive());
  reconnect();
  ChunkedCall& again = submit(plain_call(1, kRename));
  EXPECT_TRUE(link().is_closed_by_proxy());
  first_link.reset();
  relay(again, plain_reply(1));
}

TEST_F(Recovery, NothingIsDrainedForCallsThatMayRunTwice) {
  start();
  ChunkedCall& read = submit(read3_call(1, 8192), {8192});
  ASSERT_TRUE(link().receive());
  reconnect();
  EXPECT_TRUE(link().is_closed_by_proxy());
  EXPECT_FALSE(await(read));
}

TEST_F(Recovery, StoppingDoesNotWaitForADrain) {
  settings.timeouts.drain = settings.timeouts.reply = std::chrono::hours(1);
  start();
  chunked_client.reset();
  testing_rpc::TestClient client(server.address);
  const Wire call = plain_call(1, kRename);
  ASSERT_TRUE(client.send({call}));
  ASSERT_TRUE(link().receive());
  server.stop();
  EXPECT_TRUE(link().is_closed_by_proxy());
}

TEST_F(Recovery, TriesAddressesInTurnAndKeepsToOneThatWorks) {
  MockUpstream first;
  // The name may also mean ::1, where the port must not be somebody else's.
  const auto placeholder = io::tcp_socket(AF_INET6);
  const io::Address twin = *io::Address::parse("::1", upstream.port());
  if (placeholder && bind(placeholder->get(), twin.raw(), twin.raw_size()) != 0) {
    ASSERT_EQ(errno, EADDRNOTAVAIL);
  }
  settings.addresses = {{"127.0.0.1", first.port()}, {"localhost", upstream.port()}};
  start();
  relay(submit(plain_call(1)), plain_reply(1));
  first.listen();
  reconnect();
  first_link.reset();
  relay(submit(plain_call(2)), plain_reply(2));
}

TEST_F(Recovery, MovesOnFromAnAddressThatConnectsButDoesNotAnswer) {
  MockUpstream silent;
  silent.listen();
  settings.addresses = {{"127.0.0.1", silent.port()}, {"127.0.0.1", upstream.port()}};
  settings.timeouts.reply = std::chrono::milliseconds(400);
  start();
  EXPECT_FALSE(await(submit(plain_call(1))));
  reconnect();
  submit(plain_call(1));
  EXPECT_EQ(link().receive(), plain_call(1));
}

TEST_F(Recovery, AnUpstreamThatIsNotRpcIsDropped) {
  start();
  ChunkedCall& call = submit(plain_call(1));
  link().send_raw(rpc::as_bytes("HTTP/1.1 400 Bad Request\r\n\r\n"));
  EXPECT_FALSE(await(call));
  EXPECT_EQ(stats().connections_lost, 1U);
}

}  // namespace
}  // namespace testing_upstream
