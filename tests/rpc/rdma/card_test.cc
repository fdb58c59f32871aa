// One test for each way in which a card differs from Soft-RoCE.
#include "io/log.h"
#include "tests/rpc/rdma/fake_fabric.h"

namespace testing_rpc {
namespace {

constexpr Shape kInChunks{.data_chunk = true, .segment_bytes = 4096};

std::string logged_by(const std::function<void()>& action) {
  io::set_log_level(io::LogLevel::kWarning);
  testing::internal::CaptureStderr();
  action();
  return testing::internal::GetCapturedStderr();
}

size_t count_of(std::string_view part, std::string_view text) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != text.npos; ++at) ++count;
  return count;
}

bool gets_right_reply(RdmaClient& client, uint32_t xid, Probe procedure, size_t size) {
  const auto reply = client.receive();
  return reply && same(RdmaClient::assemble(*reply), probe_reply(xid, procedure, size));
}

TEST(Cards, AReadEndsOnlyWithItsOwnCompletion) {
  ProbeServer server(8);
  FakeFabric fabric(server, {}, card_named("siw"));
  RdmaClient client(server, fabric);
  fabric.reads_paused = true;
  client.send(client.prepare(1, Probe::kPut, 9001, kInChunks));
  ASSERT_TRUE(server.run_until([&] { return server.endpoint.counters().read_chunks.get() == 1; }));
  for (uint32_t xid = 2; xid < 10; ++xid) ASSERT_TRUE(client.round_trip(xid, Probe::kGet, 3000));
  fabric.reads_paused = false;
  fabric.wake();
  EXPECT_TRUE(gets_right_reply(client, 1, Probe::kPut, 9001));
  // The Read's late completion has not set the queue back: all of its slots still serve.
  for (uint32_t xid = 10; xid < 14; ++xid) {
    EXPECT_TRUE(client.round_trip(xid, Probe::kGet, 400000, kInChunks));
  }
}

TEST(Cards, ABufferThatIsUsedAgainDoesNotReachTheWrongClient) {
  ProbeServer server(8);
  FakeFabric fabric(server, {}, card_named("siw"));
  RdmaClient clients[] = {{server, fabric}, {server, fabric}};
  fabric.socket_paused = true;
  for (uint32_t xid = 0; xid < 2; ++xid) {
    clients[xid].send(clients[xid].prepare(xid, Probe::kGet, 65536, kInChunks));
    ASSERT_TRUE(server.run_until([&] {
      return server.endpoint.counters().write_chunks.get() > xid &&
             server.memory->stats().leased_bytes == 0;
    }));
  }
  fabric.socket_paused = false;
  fabric.wake();
  for (uint32_t xid = 0; xid < 2; ++xid) {
    EXPECT_TRUE(gets_right_reply(clients[xid], xid, Probe::kGet, 65536));
  }
}

TEST(Cards, ARefusedSendWithInvalidateBecomesAPlainSendAndIsLoggedOnce) {
  ProbeServer server(8);
  FakeFabric fabric(server, {}, card_named("bnxt_re"));
  const auto willing = rpc::rdma::PrivateData{true, 4096, 4096}.encode();
  const auto is_offered = [](RdmaClient& client) {
    return rpc::rdma::PrivateData::decode(client.peer().server_private_data()).remote_invalidation;
  };
  const std::string log = logged_by([&] {
    RdmaClient clients[] = {{server, fabric, willing}, {server, fabric, willing}};
    for (RdmaClient& client : clients) {
      EXPECT_TRUE(is_offered(client));
      EXPECT_TRUE(client.round_trip(1, Probe::kGet, 8192, kInChunks));
      EXPECT_TRUE(client.round_trip(2, Probe::kPut, 8192, kInChunks));
    }
    RdmaClient later(server, fabric, willing);
    EXPECT_FALSE(is_offered(later));
    EXPECT_TRUE(later.round_trip(1, Probe::kGet, 8192, kInChunks));
  });
  EXPECT_EQ(count_of("warning: bnxt_re refused Send with Invalidate", log), 1) << log;
  EXPECT_EQ(server.endpoint.counters().rdma.accepted.get(), 3);
}

TEST(Cards, ARefusedPostIsAWarning) {
  ProbeServer server(8);
  FakeFabric fabric(server, {}, card_named("qedr_roce"));
  fabric.fails = [](Fault fault) { return fault == Fault::kPostSend; };
  RdmaClient client(server, fabric);
  int receives = 0;
  fabric.shared_receive_fails = [&] { return ++receives == 1; };
  const std::string log = logged_by([&] { EXPECT_FALSE(client.round_trip(1, Probe::kPut, 10)); });
  EXPECT_EQ(count_of("qedr_roce refused a work request: Cannot allocate memory", log), 1) << log;
  EXPECT_EQ(count_of("warning: an RDMA device refused a receive", log), 1) << log;
  fabric.shared_receive_fails = nullptr;
}

TEST(Cards, ReceivesThatWereAllRefusedArePostedLater) {
  ProbeServer server(8);
  FakeFabric fabric(server, {});
  fabric.shared_receive_fails = [] { return true; };
  RdmaClient client(server, fabric);
  fabric.shared_receive_fails = nullptr;
  EXPECT_TRUE(client.round_trip(1, Probe::kPut, 10));
}

TEST(Cards, SleepingInAcceptOrInTeardownStopsNoOtherConnection) {
  ProbeServer server(8);
  FakeFabric fabric(server, {}, card_named("e810_iwarp"));
  RdmaClient bystander(server, fabric);
  std::unique_ptr<Peer> leaving = fabric.connect({});
  ASSERT_TRUE(server.run_until([&] { return leaving->is_connected(); }));

  fabric.in_accept.lasts = fabric.in_release.lasts = true;
  leaving.reset();
  const std::unique_ptr<Peer> coming = fabric.connect({});
  ASSERT_TRUE(server.run_until([&] {
    return HasFailure() || (fabric.in_accept.sleepers == 1 && fabric.in_release.sleepers == 1);
  }));
  EXPECT_TRUE(bystander.round_trip(1, Probe::kGet, 65536, kInChunks));
  EXPECT_FALSE(coming->is_connected());
  fabric.in_accept.end();
  EXPECT_TRUE(server.run_until([&] { return coming->is_connected(); }));
}

TEST(Cards, AnIwarpClientGetsNoMoreReadsThanItsCardHolds) {
  for (const char* card : {"e810_iwarp", "erdma"}) {
    ProbeServer server(8);
    FakeFabric fabric(server, {}, card_named(card));
    RdmaClient client(server, fabric);
    EXPECT_TRUE(client.round_trip(1, Probe::kPut, 150 * 4096, kInChunks)) << card;
  }
}

TEST(Cards, AQueueThatCannotBeLockedNamesTheLimit) {
  ProbeServer server(8);
  const rpc::rdma::Settings settings;
  FakeFabric fabric(server, settings);
  fabric.lockable_queue_bytes = settings.device_queue_bytes();
  RdmaClient first(server, fabric);
  EXPECT_EQ(fabric.locked_queue_bytes, 128 << 10);
  const std::string log =
      logged_by([&] { EXPECT_FALSE(RdmaClient(server, fabric).peer().is_connected()); });
  EXPECT_EQ(count_of("RLIMIT_MEMLOCK", log), 1) << log;
  EXPECT_TRUE(first.round_trip(1, Probe::kPut, 10));
}

}  // namespace
}  // namespace testing_rpc
