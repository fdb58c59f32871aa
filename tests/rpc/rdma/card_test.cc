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
  int receives = 0;
  fabric.shared_receive_fails = [&] { return ++receives == 1; };
  const std::string log =
      logged_by([&] { EXPECT_FALSE(RdmaClient(server, fabric).round_trip(1, Probe::kPut, 10)); });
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
  const size_t spare = settings.spare_completion_bytes(rdmapool::memory_limits().lockable_bytes);
  fabric.lockable_queue_bytes = settings.device_queue_bytes() + spare;
  RdmaClient first(server, fabric);
  EXPECT_EQ(fabric.locked_queue_bytes, (128 << 10) + spare);
  const std::string log =
      logged_by([&] { EXPECT_FALSE(RdmaClient(server, fabric).peer().is_connected()); });
  EXPECT_EQ(count_of("RLIMIT_MEMLOCK", log), 1) << log;
  EXPECT_TRUE(first.round_trip(1, Probe::kPut, 10));
}

TEST(Cards, AShortReplyGoesInlineWhereItFitsAndRarelyAsksForACompletion) {
  constexpr size_t kCalls = 320;
  for (const Card& card : kCards) {
    SCOPED_TRACE(card.name);
    ProbeServer server(8);
    FakeFabric fabric(server, {}, card);
    RdmaClient client(server, fabric);
    for (uint32_t xid = 0; xid < kCalls; ++xid)
      ASSERT_TRUE(client.round_trip(xid, Probe::kNull, 0));
    const bool fits = card.inline_bytes >= 64;
    EXPECT_EQ(fabric.inline_sends, fits ? kCalls : 0);
    const size_t run = std::min(16U, card.real_queue_depth / 2);
    EXPECT_EQ(fabric.signalled_requests, fits && !card.has(kIwarp) ? kCalls / run : kCalls);
  }
}

TEST(Cards, RepliesOfEveryLengthAroundTheInlineLimitAreRightBetweenReads) {
  for (const char* card : {"mlx5", "bnxt_re", "siw", "hostile_roce"}) {
    ProbeServer server(8);
    FakeFabric fabric(server, {}, card_named(card));
    RdmaClient client(server, fabric);
    for (uint32_t size = 0; size < 400; size += 4) {
      ASSERT_TRUE(client.round_trip(2 * size, Probe::kList, size)) << card;
      ASSERT_TRUE(client.round_trip(2 * size + 1, Probe::kPut, 5000, kInChunks)) << card;
    }
  }
}

TEST(Cards, AReplyThatAskedForNoCompletionIsNoStall) {
  ProbeServer server(8, {.stall_timeout = std::chrono::milliseconds(5)});
  FakeFabric fabric(server, {});
  RdmaClient client(server, fabric);
  EXPECT_TRUE(client.round_trip(1, Probe::kNull, 0));
  server.run(io::sleep_for(std::chrono::milliseconds(30)));
  EXPECT_TRUE(client.round_trip(2, Probe::kNull, 0));
}

TEST(Cards, ReceivesArePostedInBatches) {
  for (const bool shares_receives : {false, true}) {
    ProbeServer server(8);
    FakeFabric fabric(server, {.shared_receive_queue = shares_receives});
    RdmaClient client(server, fabric);
    EXPECT_LE(fabric.receive_posts, 4);
    server.program.set_gate(false);
    for (uint32_t xid = 0; xid < 8; ++xid) client.send(client.prepare(xid, Probe::kCount, 0));
    ASSERT_TRUE(server.run_until([&] { return server.program.counted == 8; }));
    fabric.receive_posts = 0;
    server.program.set_gate(true);
    for (int i = 0; i < 8; ++i) ASSERT_TRUE(client.receive());
    EXPECT_EQ(fabric.receive_posts, 1);
    // A connection's own queue has no buffer to spare, so each goes back before its reply.
    for (uint32_t xid = 8; xid < 88; ++xid) ASSERT_TRUE(client.round_trip(xid, Probe::kNull, 0));
    EXPECT_EQ(fabric.receive_posts, shares_receives ? 11 : 81);
  }
}

TEST(Cards, EveryRegionHasRelaxedOrderingUnlessTheDriverOrTheConfRefuses) {
  const auto asked = [](const char* card, bool wanted) {
    ProbeServer server(8);
    FakeFabric fabric(server, {.relaxed_ordering = wanted}, card_named(card));
    RdmaClient client(server, fabric);
    EXPECT_TRUE(client.round_trip(1, Probe::kPut, 9000, kInChunks));
    EXPECT_EQ(server.pool->regions().size(), 2);
    return fabric.relaxed_registrations;
  };
  EXPECT_EQ(asked("mlx5", true), 2);
  EXPECT_EQ(asked("e810_iwarp", true), 2);
  EXPECT_EQ(asked("hostile", true), 1);
  EXPECT_EQ(asked("mlx5", false), 0);
}

}  // namespace
}  // namespace testing_rpc
