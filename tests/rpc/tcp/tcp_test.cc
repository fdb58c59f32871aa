#include <list>
#include <random>

#include "tests/rpc/probe_program.h"

namespace testing_rpc {
namespace {

constexpr uint32_t kLastFragment = 0x80000000;

void send_raw(ProbeServer& server, TestClient& client, rpc::Bytes bytes) {
  ASSERT_TRUE(server.run_until([&] {
    const ssize_t sent = send(client.socket.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent > 0) bytes = bytes.subspan(sent);
    return bytes.empty();
  }));
}

void append_fragment(rpc::XdrWriter& stream, rpc::Bytes bytes, bool last) {
  stream.u32(static_cast<uint32_t>(bytes.size()) | (last ? kLastFragment : 0));
  std::copy(bytes.begin(), bytes.end(), stream.extend(bytes.size()).begin());
}

rpc::EndpointSettings impatient() { return {.stall_timeout = std::chrono::milliseconds(200)}; }

TEST(Tcp, CarriesEverySizeBothWays) {
  ProbeServer server;
  TestClient client(server.address);
  uint32_t xid = 0;
  for (const size_t size : kProbeSizes) {
    for (const Probe procedure : {Probe::kPut, Probe::kGet, Probe::kList}) {
      ++xid;
      EXPECT_TRUE(same(client.exchange(probe_call(xid, procedure, size)),
                       probe_reply(xid, procedure, size)))
          << size;
    }
  }
}

TEST(Tcp, JoinsFragmentsHoweverTheyAreCutAndDelivered) {
  ProbeServer server;
  TestClient client(server.address);
  std::mt19937 random(1);
  for (uint32_t xid = 1; xid <= 150; ++xid) {
    const size_t size = random() % (xid % 3 == 0 ? 20000 : 2200);
    const rpc::XdrWriter call = probe_call(xid, Probe::kPut, size);
    rpc::XdrWriter stream;
    for (rpc::Bytes rest = call.xdr(); !rest.empty();) {
      const size_t bytes = std::min<size_t>(rest.size(), random() % 3000);
      append_fragment(stream, rest.first(bytes), xid % 2 == 0 && bytes == rest.size());
      rest = rest.subspan(bytes);
    }
    if (xid % 2 != 0) append_fragment(stream, {}, true);

    for (rpc::Bytes rest = stream.xdr(); !rest.empty();) {
      const size_t bytes = std::min<size_t>(rest.size(), 1 + random() % (random() % 2 ? 3 : 5000));
      send_raw(server, client, rest.first(bytes));
      server.run(io::sleep_for({}));
      rest = rest.subspan(bytes);
    }
    ASSERT_TRUE(same(client.receive(), probe_reply(xid, Probe::kPut, size))) << xid;
  }
}

TEST(Tcp, ARunOfLargeRecordsIsNotCopied) {
  ProbeServer server;
  TestClient client(server.address);
  client.exchange(probe_call(1, Probe::kPut, 4096));
  const uint64_t copied = server.endpoint.counters().tcp.copied_payload_bytes.get();
  for (uint32_t xid = 2; xid < 10; ++xid) client.send(probe_call(xid, Probe::kPut, 4096).message());
  for (uint32_t xid = 2; xid < 10; ++xid) {
    EXPECT_TRUE(same(client.receive(), probe_reply(xid, Probe::kPut, 4096)));
  }
  EXPECT_EQ(server.endpoint.counters().tcp.copied_payload_bytes.get(), copied);
}

TEST(Tcp, ASlowCallDoesNotHoldUpLaterOnes) {
  ProbeServer server;
  TestClient client(server.address);
  server.program.set_gate(false);
  client.send(probe_call(1, Probe::kCount).message());
  EXPECT_TRUE(same(client.exchange(probe_call(2, Probe::kNull)), probe_reply(2, Probe::kNull)));
  server.program.set_gate(true);
  EXPECT_TRUE(same(client.receive(), probe_reply(1, Probe::kCount, 1)));
}

TEST(Tcp, StopsReadingAtItsLimitOfCalls) {
  ProbeServer server(64, {.max_calls_in_flight = 4});
  TestClient client(server.address);
  server.program.set_gate(false);
  for (uint32_t xid = 1; xid <= 10; ++xid) client.send(probe_call(xid, Probe::kCount).message());
  ASSERT_TRUE(server.run_until([&] { return server.program.counted >= 4; }));
  server.run(io::sleep_for(std::chrono::milliseconds(20)));
  EXPECT_EQ(server.program.counted, 4);
  server.program.set_gate(true);
  for (uint32_t xid = 1; xid <= 10; ++xid) EXPECT_TRUE(client.receive());
}

TEST(Tcp, RefusesAnOversizedRecordBeforeAllocating) {
  ProbeServer server;
  TestClient client(server.address);
  rpc::XdrWriter mark;
  mark.u32(UINT32_MAX);
  send_raw(server, client, mark.xdr());
  EXPECT_FALSE(client.receive());
  EXPECT_EQ(server.pool->stats().peak_registered_bytes, 0);
  EXPECT_EQ(server.endpoint.counters().tcp.protocol_errors.get(), 1);
}

TEST(Tcp, TakesARecordInAtMost8192Fragments) {
  ProbeServer server;
  for (const int fragments : {8192, 8193}) {
    TestClient client(server.address);
    rpc::XdrWriter stream;
    for (int i = 1; i < fragments; ++i) append_fragment(stream, {}, false);
    append_fragment(stream, probe_call(1, Probe::kNull).xdr(), true);
    send_raw(server, client, stream.xdr());
    EXPECT_EQ(client.receive().has_value(), fragments == 8192);
  }
}

TEST(Tcp, HalfARecordDoesNotHoldMemoryForLong) {
  ProbeServer server(64, impatient());
  TestClient idle(server.address);
  TestClient client(server.address);
  rpc::XdrWriter start;
  start.u32(kLastFragment | 500000);
  start.u32(1);
  send_raw(server, client, start.xdr());
  EXPECT_FALSE(client.receive());
  EXPECT_EQ(server.endpoint.counters().tcp.stalls.get(), 1);
  EXPECT_TRUE(server.run_until([&] { return server.memory->stats().leased_bytes == 0; }));
  EXPECT_TRUE(idle.exchange(probe_call(1, Probe::kNull)));
}

TEST(Tcp, AClientThatNeverReadsStarvesNobodyAndIsDropped) {
  ProbeServer server(8, {.stall_timeout = std::chrono::seconds(2)});
  TestClient deaf(server.address, "127.0.0.2");
  for (uint32_t xid = 1; xid <= 64; ++xid)
    deaf.send(probe_call(xid, Probe::kGet, 1 << 20).message());
  ASSERT_TRUE(server.run_until([&] { return server.memory->stats().waits > 0; }));

  TestClient client(server.address);
  EXPECT_TRUE(same(client.exchange(probe_call(1, Probe::kGet, 1 << 20)),
                   probe_reply(1, Probe::kGet, 1 << 20)));
  EXPECT_TRUE(server.run_until([&] { return server.memory->stats().leased_bytes == 0; }));
  EXPECT_EQ(server.endpoint.counters().tcp.stalls.get(), 1);
}

TEST(Tcp, AStrangerGetsAnswersButNoPoolMemory) {
  ProbeServer server(64, {.admits = [](const io::Address&, const io::Address&) { return false; }});
  TestClient client(server.address);
  EXPECT_TRUE(client.exchange(probe_call(1, Probe::kNull)));
  EXPECT_FALSE(client.exchange(probe_call(2, Probe::kPut, 4096)));
  EXPECT_FALSE(TestClient(server.address).exchange(probe_call(3, Probe::kGet, 4096)));
  TestClient in_fragments(server.address);
  rpc::XdrWriter stream;
  append_fragment(stream, pattern(2048, 0), false);
  send_raw(server, in_fragments, stream.xdr());
  EXPECT_FALSE(in_fragments.receive());
  EXPECT_EQ(server.pool->stats().peak_registered_bytes, 0);
}

TEST(Tcp, StrangersTogetherGetAnEighthOfTheConnections) {
  const auto admits = [](const io::Address& peer, const io::Address&) {
    return peer.host_text() == "127.0.0.1";
  };
  ProbeServer server(64, {.max_connections = 16, .admits = admits});
  std::list<TestClient> strangers;
  int answered = 0;
  for (int host = 2; host < 20; ++host) {
    TestClient& stranger =
        strangers.emplace_back(server.address, "127.0.0." + std::to_string(host));
    if (stranger.exchange(probe_call(1, Probe::kNull))) ++answered;
  }
  EXPECT_EQ(answered, 2);
  EXPECT_TRUE(TestClient(server.address).exchange(probe_call(2, Probe::kNull)));
}

TEST(Tcp, RefusesConnectionsPastItsLimit) {
  ProbeServer server(64, {.max_connections = 1});
  TestClient first(server.address);
  TestClient second(server.address);
  EXPECT_FALSE(second.receive());
  EXPECT_TRUE(first.exchange(probe_call(1, Probe::kNull)));
}

TEST(Tcp, OneAddressCannotTakeEveryConnection) {
  ProbeServer server(64, {.max_connections = 32});
  std::list<TestClient> greedy;
  while (greedy.emplace_back(server.address).exchange(probe_call(1, Probe::kNull))) {
  }
  EXPECT_EQ(greedy.size() - 1, 24);
  EXPECT_TRUE(TestClient(server.address, "127.0.0.2").exchange(probe_call(1, Probe::kNull)));
}

TEST(Tcp, CarriesCallsToTheClient) {
  ProbeServer server;
  TestClient client(server.address);
  const auto callback = client.exchange(probe_call(7, Probe::kCallBack));
  ASSERT_TRUE(callback);
  EXPECT_EQ(rpc::direction_of(*callback), rpc::Direction::kCall);
  EXPECT_TRUE(client.receive());
  const auto reply = probe_reply(~7U, Probe::kNull);
  client.send({reply});
  ASSERT_TRUE(server.run_until([&] { return !server.program.replied_xids.empty(); }));
  EXPECT_EQ(server.program.replied_xids.front(), ~7U);
}

}  // namespace
}  // namespace testing_rpc
