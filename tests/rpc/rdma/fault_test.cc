#include "io/log.h"
#include "tests/rpc/rdma/fake_fabric.h"

namespace testing_rpc {
namespace {

struct Errand {
  Probe procedure;
  size_t size;
  Shape shape;
};

const Errand kEveryWay[] = {
    {Probe::kPut, 9001, {.data_chunk = true, .segment_bytes = 4096}},
    {Probe::kGet, 9001, {.data_chunk = true, .segment_bytes = 4096}},
    {Probe::kPut, 6000, {.position_zero = true}},
    {Probe::kList, 9001, {.reply_chunk_bytes = 10000, .segment_bytes = 4096}},
    {Probe::kGet, 1001, {}},
};

// Sends one call of each kind at once. Whatever is answered must be right. False if not all were.
bool try_every_way(RdmaClient& client) {
  for (uint32_t xid = 0; xid < std::size(kEveryWay); ++xid) {
    const Errand& errand = kEveryWay[xid];
    client.send(client.prepare(xid, errand.procedure, errand.size, errand.shape));
  }
  for (size_t i = 0; i < std::size(kEveryWay); ++i) {
    const auto reply = client.receive();
    if (!reply) return false;
    const Errand& errand = kEveryWay[reply->xid];
    EXPECT_TRUE(
        same(RdmaClient::assemble(*reply), probe_reply(reply->xid, errand.procedure, errand.size)));
  }
  return true;
}

class Faults : public testing::TestWithParam<Rig> {
 protected:
  explicit Faults(rpc::EndpointSettings settings = {}) : server(8, std::move(settings)) {
    io::set_log_level(io::LogLevel::kError);
  }

  static bool shares_receives() { return GetParam().shares_receives; }

  bool settles_to(uint64_t connections) {
    return server.run_until([&] {
      return server.endpoint.counters().rdma.connections.get() == connections &&
             server.memory->stats().leased_bytes == 0;
    });
  }

  ProbeServer server;
  FakeFabric fabric{server,
                    {.credits = 8, .shared_receive_queue = shares_receives()},
                    card_named(GetParam().card)};
};

class Stalls : public Faults {
 protected:
  Stalls() : Faults({.stall_timeout = std::chrono::milliseconds(20)}) {}
};

INSTANTIATE_TEST_SUITE_P(On, Stalls, testing::ValuesIn(rigs()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(On, Faults, testing::ValuesIn(rigs()), testing::PrintToStringParamName());

TEST_P(Faults, EachFaultAtEachStageLeaksNothingAndSparesOthers) {
  RdmaClient bystander(server, fabric);
  for (int kind = 0; kind < static_cast<int>(Fault::kCount); ++kind) {
    int injected = 0;
    for (int stage = 0; injected == stage; ++stage) {
      SCOPED_TRACE(testing::Message() << "fault " << kind << ", stage " << stage);
      fabric.random.seed(stage);
      int countdown = stage;
      fabric.fails = [&](Fault fault) {
        const bool now = fault == static_cast<Fault>(kind) && countdown-- == 0;
        injected += now ? 1 : 0;
        return now;
      };
      {
        RdmaClient victim(server, fabric);
        const bool all_answered = try_every_way(victim);
        EXPECT_TRUE(all_answered || injected > stage);
        ASSERT_TRUE(try_every_way(bystander));
      }
      ASSERT_TRUE(settles_to(1));
    }
    const bool applies = !shares_receives() || static_cast<Fault>(kind) != Fault::kPostReceive;
    EXPECT_EQ(injected > 0, applies) << kind;
  }
}

TEST_P(Faults, RandomFaultsOnManyConnections) {
  RdmaClient bystander(server, fabric);
  for (uint32_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    fabric.random.seed(seed);
    fabric.fails = [&](Fault) { return fabric.random() % 150 == 0; };
    {
      std::list<RdmaClient> victims;
      for (int i = 0; i < 4; ++i) {
        RdmaClient& victim = victims.emplace_back(server, fabric);
        victim.send(
            victim.prepare(0, kEveryWay[0].procedure, kEveryWay[0].size, kEveryWay[0].shape));
      }
      for (RdmaClient& victim : victims) try_every_way(victim);
      ASSERT_TRUE(try_every_way(bystander));
    }
    ASSERT_TRUE(settles_to(1));
  }
}

TEST_P(Faults, ARefusedRegistrationOnlyDelays) {
  for (int stage = 0; stage < 2; ++stage) {  // The queues' region, then the calls'.
    int asked = 0;
    fabric.registration_fails = [&] {
      ++asked;
      return asked > stage && asked <= stage + 4;
    };
    {
      RdmaClient client(server, fabric);
      EXPECT_TRUE(try_every_way(client));
    }
    EXPECT_GT(asked, stage + 4);
    ASSERT_TRUE(settles_to(0));
    server.pool->trim();
  }
  fabric.registration_fails = nullptr;
}

TEST(SharedReceives, OneThatIsRefusedIsPostedAgain) {
  ProbeServer server(8);
  FakeFabric fabric(server, {.credits = 8});
  RdmaClient client(server, fabric);
  int asked = 0;
  fabric.shared_receive_fails = [&] { return ++asked % 3 == 0; };
  for (int round = 0; round < 20; ++round) ASSERT_TRUE(try_every_way(client));
  EXPECT_GT(asked, 100);
  fabric.shared_receive_fails = nullptr;
}

TEST(Registration, ThatNeverSucceedsEndsOnlyTheConnectionThatNeedsIt) {
  ProbeServer server(8);
  FakeFabric fabric(server, {.credits = 8});
  RdmaClient bystander(server, fabric);
  RdmaClient victim(server, fabric);
  fabric.registration_fails = [] { return true; };
  EXPECT_FALSE(victim.exchange(victim.prepare(1, Probe::kPut, 9000, {.data_chunk = true})));
  EXPECT_TRUE(bystander.round_trip(1, Probe::kPut, 100));
  EXPECT_EQ(server.memory->stats().leased_bytes, 0);
  fabric.registration_fails = nullptr;
  EXPECT_TRUE(try_every_way(bystander));
}

TEST(TransportHeader, HasAtMost512Segments) {
  for (const uint32_t segments : {512U, 513U}) {
    rpc::XdrWriter out;
    for (const uint32_t word : {7U, 1U, 1U, 0U, 0U, 1U, segments}) out.u32(word);
    for (uint32_t i = 0; i < segments; ++i) {
      for (const uint32_t word : {9U, 8U, 0U, 8 * i}) out.u32(word);
    }
    for (const uint32_t word : {0U, 0U, 7U, 0U}) out.u32(word);
    rpc::rdma::TransportHeader header;
    EXPECT_EQ(
        rpc::rdma::decode_header(out.xdr(), header),
        segments == 512 ? rpc::rdma::HeaderCheck::kValid : rpc::rdma::HeaderCheck::kBadChunks);
  }
}

TEST_P(Faults, RemovingTheDeviceUnderLoadEmptiesThePool) {
  RdmaClient client(server, fabric);
  fabric.paused = true;
  for (uint32_t xid = 0; xid < 8; ++xid) {
    client.send(client.prepare(xid, Probe::kGet, 1 << 20, {.data_chunk = true}));
  }
  ASSERT_TRUE(server.run_until([&] { return server.memory->stats().waits == 4; }));
  fabric.remove_device();
  ASSERT_TRUE(settles_to(0));
  server.pool->trim();
  EXPECT_EQ(server.pool->stats().registered_bytes, 0);
}

TEST_P(Stalls, WorkThatNeverCompletesEndsItsConnection) {
  RdmaClient client(server, fabric);
  fabric.paused = true;
  EXPECT_FALSE(client.exchange(client.prepare(1, Probe::kPut, 9000, {.data_chunk = true})));
  EXPECT_EQ(server.endpoint.counters().rdma.stalls.get(), 1);
  EXPECT_TRUE(settles_to(0));
}

TEST_P(Faults, AConnectionThatCannotBeAffordedIsRefused) {
  std::list<RdmaClient> clients;
  const auto connect = [&] { return clients.emplace_back(server, fabric).peer().is_connected(); };
  while (connect()) ASSERT_LT(clients.size(), 1000);
  // That address has had its share. Others get the rest.
  const size_t greedy = clients.size();
  do {
    fabric.client_address = *io::Address::parse("198.51.100." + std::to_string(clients.size()));
  } while (connect());
  EXPECT_GT(clients.size(), greedy + 4);
  EXPECT_EQ(server.endpoint.counters().rdma.refused.get(), 2);
  EXPECT_LE(server.memory->stats().queue_bytes / clients.size(), (shares_receives() ? 20 : 60)
                                                                     << 10);
  EXPECT_TRUE(clients.front().round_trip(1, Probe::kGet, 1 << 20, {.data_chunk = true}));
}

TEST_P(Faults, WorksOnTheMeanestDevice) {
  fabric.card.send_pieces = 1;
  fabric.card.queue_depth = 10;
  fabric.card.quirks |= kIwarp;
  RdmaClient client(server, fabric);
  EXPECT_TRUE(try_every_way(client));
  for (const Probe procedure : {Probe::kPut, Probe::kGet}) {
    EXPECT_TRUE(
        client.round_trip(1, procedure, 100000, {.data_chunk = true, .segment_bytes = 1000}));
  }
}

TEST_P(Faults, InvalidatesOnlyAKeyThatAllSegmentsShare) {
  const auto willing = rpc::rdma::PrivateData{true, 4096, 4096}.encode();
  RdmaClient client(server, fabric, willing);
  RdmaClient unwilling(server, fabric);
  const Shape shape{.data_chunk = true, .segment_bytes = 4096};
  EXPECT_TRUE(unwilling.round_trip(1, Probe::kGet, 8192, shape));
  EXPECT_TRUE(client.round_trip(1, Probe::kGet, 8193, shape));  // With a padding segment.
  EXPECT_TRUE(fabric.invalidated_keys.empty());
  const WireHeader call = client.prepare(2, Probe::kGet, 8192, shape);
  EXPECT_TRUE(client.exchange(call));
  EXPECT_EQ(fabric.invalidated_keys, fabric.card.has(kRefusesInvalidation)
                                         ? std::vector<uint32_t>()
                                         : std::vector{call.writes[0][0].key});
}

TEST(Silence, EndsAConnectionUnlessACallIsRunning) {
  ProbeServer server(8, {.rdma_idle_timeout = std::chrono::milliseconds(300)});
  FakeFabric fabric(server, {});
  server.program.set_gate(false);
  RdmaClient waiting(server, fabric);
  waiting.send(waiting.prepare(1, Probe::kCount, 0));
  ASSERT_TRUE(server.run_until([&] { return server.program.counted == 1; }));
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(RdmaClient(server, fabric).receive());
  server.program.set_gate(true);
  EXPECT_TRUE(waiting.receive());
}

TEST(PrivateData, IsFoundAtAnyOffset) {
  Data field(56);
  const auto encoded = rpc::rdma::PrivateData{true, 2048, 65536}.encode();
  std::copy(encoded.begin(), encoded.end(), field.begin() + 5);
  const auto found = rpc::rdma::PrivateData::decode(field);
  EXPECT_TRUE(found.remote_invalidation);
  EXPECT_EQ(found.send_bytes, 2048);
  EXPECT_EQ(found.receive_bytes, 65536);
  EXPECT_EQ(rpc::rdma::PrivateData::decode(rpc::Bytes(field).first(12)).receive_bytes, 1024);
}

}  // namespace
}  // namespace testing_rpc
