// These run on the fake fabric, and again in the lab on real verbs.
#include <set>

#include "tests/rpc/rdma/client.h"

namespace testing_rpc {
namespace {

constexpr size_t kFullSize = 1 << 20;
constexpr uint32_t kCredits = 16;

Data words(std::initializer_list<uint32_t> values) {
  rpc::XdrWriter out;
  for (const uint32_t value : values) out.u32(value);
  return out.message().flatten();
}

class Protocol : public testing::TestWithParam<Rig> {
 protected:
  void TearDown() override { EXPECT_TRUE(bystander.round_trip(1, Probe::kPut, 100)); }

  void expect_chunk_error(const WireHeader& call) {
    const auto reply = client.exchange(call);
    ASSERT_TRUE(reply);
    EXPECT_EQ(reply->xid, call.xid);
    EXPECT_EQ(reply->type, WireHeader::kError);
    EXPECT_EQ(reply->body, words({2}));
    EXPECT_TRUE(client.round_trip(call.xid + 1, Probe::kPut, 10));
  }

  rpc::Counters& counters() { return server.endpoint.counters(); }

  ProbeServer server{8};
  std::unique_ptr<Fabric> fabric =
      make_fabric(server, {.credits = kCredits, .shared_receive_queue = GetParam().shares_receives},
                  GetParam().card);
  RdmaClient bystander{server, *fabric};
  RdmaClient client{server, *fabric};
};

INSTANTIATE_TEST_SUITE_P(On, Protocol, testing::ValuesIn(rigs()),
                         testing::PrintToStringParamName());

TEST_P(Protocol, StatesItsSizesAndCredits) {
  const auto theirs = rpc::rdma::PrivateData::decode(client.peer().server_private_data());
  EXPECT_EQ(theirs.send_bytes, 4096);
  EXPECT_EQ(theirs.receive_bytes, 4096);
  EXPECT_EQ(client.exchange(client.prepare(1, Probe::kNull, 0))->credits, kCredits);
}

TEST_P(Protocol, MovesEverySizeThroughChunksWithNoCopy) {
  uint32_t xid = 0;
  for (const size_t size : kProbeSizes) {
    const Shape shape{.data_chunk = true, .segment_bytes = size < 10000 ? 1001U : 131072U};
    EXPECT_TRUE(client.round_trip(++xid, Probe::kPut, size, shape)) << size;
    EXPECT_TRUE(client.round_trip(++xid, Probe::kGet, size, shape)) << size;
  }
  EXPECT_EQ(counters().read_chunks.get(), std::size(kProbeSizes));
  EXPECT_EQ(counters().write_chunks.get(), std::size(kProbeSizes));
  EXPECT_EQ(counters().rdma.copied_payload_bytes.get(), 0);
}

TEST_P(Protocol, MovesSmallDataInlineWithNoCopy) {
  for (uint32_t size = 3990; size < 3995; ++size) {
    EXPECT_TRUE(client.round_trip(size, Probe::kPut, size));
    EXPECT_TRUE(client.round_trip(size, Probe::kGet, size));
  }
  EXPECT_EQ(counters().rdma.copied_payload_bytes.get(), 0);
}

TEST_P(Protocol, TakesPaddedAndPositionZeroReadChunks) {
  for (uint32_t size = 5000; size < 5004; ++size) {
    EXPECT_TRUE(
        client.round_trip(1, Probe::kPut, size, {.data_chunk = true, .padded_chunk = true}));
    EXPECT_TRUE(
        client.round_trip(2, Probe::kPut, size, {.position_zero = true, .segment_bytes = 999}));
    EXPECT_TRUE(
        client.round_trip(3, Probe::kPut, size, {.data_chunk = true, .position_zero = true}));
  }
}

TEST_P(Protocol, NeverWritesOrCountsPadding) {
  WireHeader call = client.prepare(1, Probe::kGet, 4097);
  call.writes = {client.offer(10000, 4000), client.offer(100, 100)};
  const auto reply = client.exchange(call);
  ASSERT_TRUE(reply);
  std::vector<uint32_t> lengths;
  for (const auto& chunk : reply->writes) {
    for (const Segment& segment : chunk) lengths.push_back(segment.bytes);
  }
  EXPECT_EQ(lengths, (std::vector<uint32_t>{4000, 97, 0, 0}));
  EXPECT_EQ(RdmaClient::bytes_of(call.writes[0][1])[97], RdmaClient::kUntouched);
  EXPECT_TRUE(same(RdmaClient::assemble(*reply), probe_reply(1, Probe::kGet, 4097)));
}

TEST_P(Protocol, AnEmptyWriteChunkAsksForDataInline) {
  WireHeader call = client.prepare(1, Probe::kGet, 101);
  call.writes.emplace_back();
  EXPECT_TRUE(same(client.exchange(call)->body, probe_reply(1, Probe::kGet, 101)));
}

TEST_P(Protocol, UsesTheReplyChunkOnlyWhenItMust) {
  const Shape shape{.reply_chunk_bytes = 70000, .segment_bytes = 30001};
  EXPECT_TRUE(client.round_trip(1, Probe::kList, 100, shape));
  EXPECT_EQ(counters().reply_chunks.get(), 0);
  for (uint32_t size = 3976; size < 3992; ++size) {  // Across the inline limit.
    EXPECT_TRUE(client.round_trip(size, Probe::kList, size, shape));
  }
  EXPECT_TRUE(client.round_trip(2, Probe::kList, 65537, shape));
  EXPECT_TRUE(client.round_trip(3, Probe::kGet, 65537, shape));
  EXPECT_EQ(counters().reply_chunks.get(), 2 + 7);
}

TEST_P(Protocol, RepliesWhileThePoolIsFull) {
  std::vector<rdmapool::Buffer> everything;
  for (size_t bytes = kFullSize; bytes >= 4096; bytes /= 2) {
    while (auto buffer = server.pool->allocate(bytes)) everything.push_back(std::move(*buffer));
  }
  client.send(client.prepare(1, Probe::kGet, 8192, {.data_chunk = true}));
  const auto list =
      client.exchange(client.prepare(2, Probe::kList, 200000, {.reply_chunk_bytes = 300000}));
  ASSERT_TRUE(list);
  EXPECT_TRUE(same(RdmaClient::assemble(*list), probe_reply(2, Probe::kList, 200000)));
  EXPECT_LT(list->credits, kCredits);
  EXPECT_GT(list->credits, 0);

  everything.clear();
  EXPECT_TRUE(same(RdmaClient::assemble(*client.receive()), probe_reply(1, Probe::kGet, 8192)));
}

TEST_P(Protocol, ServesAFullWindowOfLargeCallsWithinTheCap) {
  const auto procedure_of = [](uint32_t xid) { return xid % 2 == 0 ? Probe::kPut : Probe::kGet; };
  for (uint32_t xid = 0; xid < kCredits; ++xid) {
    client.send(client.prepare(xid, procedure_of(xid), kFullSize, {.data_chunk = true}));
  }
  std::set<uint32_t> answered;
  while (answered.size() < kCredits) {
    const auto reply = client.receive();
    ASSERT_TRUE(reply && answered.insert(reply->xid).second);
    EXPECT_TRUE(same(RdmaClient::assemble(*reply),
                     probe_reply(reply->xid, procedure_of(reply->xid), kFullSize)));
  }
  EXPECT_GT(server.memory->stats().waits, 0);
  EXPECT_GE(server.memory->stats().peak_leased_bytes, 4 * kFullSize);
  EXPECT_LE(server.pool->stats().peak_registered_bytes, 8 * kFullSize);
}

TEST_P(Protocol, AClientThatSaysNothingGetsOneKibibyteInline) {
  RdmaClient small(server, *fabric, {});
  EXPECT_TRUE(small.round_trip(1, Probe::kList, 1024 - 28 - 32));
  EXPECT_EQ(small.exchange(small.prepare(2, Probe::kList, 1024 - 28 - 31))->type,
            WireHeader::kError);
  EXPECT_TRUE(small.round_trip(3, Probe::kList, 1000, {.reply_chunk_bytes = 2000}));
  EXPECT_EQ(counters().reply_chunks.get(), 1);
}

TEST_P(Protocol, AResentCallGetsItsFirstReplyOnANewConnection) {
  server.program.set_gate(false);
  {
    RdmaClient first(server, *fabric);
    first.send(first.prepare(9, Probe::kCount, 0));
    ASSERT_TRUE(server.run_until([&] { return server.program.counted == 1; }));
  }
  client.send(client.prepare(9, Probe::kCount, 0, {.reply_chunk_bytes = 512}));
  ASSERT_TRUE(server.run_until([&] { return counters().rdma.calls.get() == 2; }));
  server.program.set_gate(true);
  EXPECT_TRUE(same(RdmaClient::assemble(*client.receive()), probe_reply(9, Probe::kCount, 1)));
}

TEST_P(Protocol, CarriesCallsToTheClient) {
  for (uint32_t xid = 1; xid <= 3 * kCredits; ++xid) {  // Their replies must not use up credits.
    const auto callback = client.exchange(client.prepare(xid, Probe::kCallBack, 0));
    ASSERT_TRUE(callback && client.receive());
    EXPECT_EQ(callback->xid, ~xid);
    EXPECT_EQ(rpc::direction_of(callback->body), rpc::Direction::kCall);
    client.send({.xid = ~xid, .body = probe_reply(~xid, Probe::kNull)});
  }
  EXPECT_TRUE(server.run_until([&] { return server.program.replied_xids.size() == 3 * kCredits; }));
}

TEST_P(Protocol, AnswersAWrongVersionWithItsOwn) {
  const auto reply = client.exchange({.xid = 5, .version = 2});
  ASSERT_TRUE(reply);
  EXPECT_EQ(reply->version, 2);
  EXPECT_EQ(reply->type, WireHeader::kError);
  EXPECT_EQ(reply->body, words({1, 1, 1}));
}

TEST_P(Protocol, DiscardsShortHeadersDoneAndError) {
  for (uint32_t i = 0; i < 2 * kCredits; ++i) {
    client.peer().send(words({1, 1, 1, 0, 0, 0}));
    client.send({.type = 3 + i % 2});
    EXPECT_TRUE(client.round_trip(i, Probe::kPut, 10));
  }
}

TEST_P(Protocol, AnswersMalformedHeadersWithAChunkError) {
  const auto changed = [&](const std::function<void(WireHeader&)>& change) {
    WireHeader call =
        client.prepare(1, Probe::kPut, 3000, {.data_chunk = true, .segment_bytes = 2000});
    change(call);
    return call;
  };
  expect_chunk_error(changed([](WireHeader& call) { call.type = 2; }));
  expect_chunk_error(changed([](WireHeader& call) { call.type = 99; }));
  expect_chunk_error(changed([](WireHeader& call) { call.type = WireHeader::kNoMessage; }));
  expect_chunk_error(changed([](WireHeader& call) { call.xid = 2; }));
  expect_chunk_error(changed([](WireHeader& call) { call.body.clear(); }));
  expect_chunk_error(changed([](WireHeader& call) { call.reads[0].first = 0; }));
  expect_chunk_error(changed([](WireHeader& call) { call.reads[0].first = 42; }));
  expect_chunk_error(changed([](WireHeader& call) { call.reads[1].first += 4; }));  // They overlap.
  expect_chunk_error(changed([](WireHeader& call) { call.reads[1].first = 100000; }));
  expect_chunk_error(changed([](WireHeader& call) { call.reads[0].second.bytes = UINT32_MAX; }));
  expect_chunk_error(changed([](WireHeader& call) { call.reads[0].second.address = UINT64_MAX; }));
  expect_chunk_error(changed([](WireHeader& call) { call.writes.resize(17); }));
  EXPECT_LE(server.memory->stats().peak_leased_bytes, 3000);

  client.peer().send(words({7, 1, 1, 0, 0, 1, UINT32_MAX, 0}));  // Segments that are not there.
  EXPECT_EQ(client.receive()->body, words({2}));
}

TEST_P(Protocol, RefusesAChunkInsideTheCredentials) {
  WireHeader call = client.prepare(1, Probe::kNull, 0);
  call.reads = {{24, client.offer(8, 8).front()}};
  const auto reply = client.exchange(call);
  rpc::XdrReader in(reply->body);
  EXPECT_EQ(rpc::decode_reply(in), rpc::Status::kGarbageArguments);
}

TEST_P(Protocol, WritesNothingIfTheReplyFitsNowhere) {
  expect_chunk_error(client.prepare(1, Probe::kList, 5000));
  const WireHeader list = client.prepare(3, Probe::kList, 5000, {.reply_chunk_bytes = 5000});
  expect_chunk_error(list);
  WireHeader get = client.prepare(5, Probe::kGet, 5000);
  get.writes = {client.offer(4999, 4999)};
  expect_chunk_error(get);
  EXPECT_EQ(RdmaClient::bytes_of(list.reply_chunk->front())[3], RdmaClient::kUntouched);
  EXPECT_EQ(RdmaClient::bytes_of(get.writes[0][0])[0], RdmaClient::kUntouched);
}

TEST_P(Protocol, ABadKeyEndsOnlyThatConnection) {
  WireHeader put = client.prepare(1, Probe::kPut, 5000, {.data_chunk = true});
  put.reads[0].second.key ^= 0x7f000000;
  EXPECT_FALSE(client.exchange(put));

  RdmaClient second(server, *fabric);
  WireHeader get = second.prepare(1, Probe::kGet, 5000, {.data_chunk = true});
  get.writes[0][0].key ^= 0x7f000000;
  EXPECT_FALSE(second.exchange(get));
  EXPECT_TRUE(server.run_until([&] { return counters().rdma.connections.get() == 1; }));
  EXPECT_EQ(server.memory->stats().leased_bytes, 0);
}

TEST_P(Protocol, DisconnectsAClientThatIgnoresItsCredits) {
  server.program.set_gate(false);
  for (uint32_t xid = 0; xid < 3 * kCredits; ++xid) {
    client.send(client.prepare(xid, Probe::kCount, 0));
    ASSERT_TRUE(
        server.run_until([&] { return server.program.counted > xid || client.peer().is_over(); }));
  }
  EXPECT_FALSE(client.receive());
  EXPECT_LE(server.program.counted, 2 * kCredits + 2);
}

TEST_P(Protocol, DisconnectsAClientThatSendsMoreThanTheInlineSize) {
  EXPECT_FALSE(client.exchange(client.prepare(1, Probe::kPut, 4096)));
}

TEST_P(Protocol, TeardownReturnsEveryBuffer) {
  const size_t before = server.memory->stats().queue_bytes;
  for (uint32_t round = 0; round < 4; ++round) {
    RdmaClient passing(server, *fabric);
    for (uint32_t xid = 0; xid < 8; ++xid) {
      passing.send(passing.prepare(xid, xid % 2 == 0 ? Probe::kPut : Probe::kGet, kFullSize / 4,
                                   {.data_chunk = true}));
    }
    for (uint32_t i = 0; i < round; ++i) EXPECT_TRUE(passing.receive());
  }
  ASSERT_TRUE(server.run_until([&] { return counters().rdma.connections.get() == 2; }));
  EXPECT_EQ(server.memory->stats().leased_bytes, 0);
  if (!GetParam().shares_receives) {  // A shared queue shrinks only as calls pass through it.
    EXPECT_EQ(server.memory->stats().queue_bytes, before);
  }
}

}  // namespace
}  // namespace testing_rpc
