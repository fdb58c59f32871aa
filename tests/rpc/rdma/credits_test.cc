// Credits, and the shared receive queues that stand behind them.
#include "tests/rpc/rdma/fake_fabric.h"

namespace testing_rpc {
namespace {

class Credits : public testing::Test {
 protected:
  // Gives the last grant.
  uint32_t burst(RdmaClient& client, uint32_t calls) {
    server.program.set_gate(false);
    const uint32_t before = server.program.counted;
    for (uint32_t i = 0; i < calls; ++i) client.send(client.prepare(++xid, Probe::kCount, 0));
    EXPECT_TRUE(server.run_until([&] { return server.program.counted == before + calls; }));
    server.program.set_gate(true);
    uint32_t granted = 0;
    for (uint32_t i = 0; i < calls; ++i) granted = client.receive().value().credits;
    return granted;
  }

  void add_busy_clients(size_t count) {
    while (count-- > 0) burst(clients.emplace_back(server, fabric), 3);
  }

  size_t receive_bytes() {
    return server.memory->stats().queue_bytes - clients.size() * settings.send_ring_bytes();
  }

  void keep_only(size_t count) {
    while (clients.size() > count) clients.pop_back();
    ASSERT_TRUE(server.run_until(
        [&] { return server.endpoint.counters().rdma.connections.get() == count; }));
  }

  void pass_through(RdmaClient& client, uint32_t calls) {
    while (calls-- > 0) ASSERT_TRUE(client.round_trip(++xid, Probe::kNull, 0));
  }

  const rpc::rdma::Settings settings{.credits = 32};
  const size_t one_queue_bytes = settings.frugal_receive_bytes() + settings.receive_set_bytes();
  ProbeServer server{32};
  FakeFabric fabric{server, settings};
  std::list<RdmaClient> clients;
  uint32_t xid = 0;
};

TEST_F(Credits, ALoweredGrantRisesByOneWithEachReply) {
  RdmaClient client(server, fabric);
  std::vector<rdmapool::Buffer> everything;
  while (auto buffer = server.pool->allocate(1 << 20)) everything.push_back(std::move(*buffer));
  client.send(client.prepare(++xid, Probe::kGet, 8192, {.data_chunk = true}));
  EXPECT_EQ(burst(client, 1), 8);
  everything.clear();
  EXPECT_EQ(client.receive()->credits, 9);
  for (uint32_t expected = 10; expected < 40; ++expected) {
    ASSERT_EQ(burst(client, 1), std::min(expected, settings.credits));
  }
}

TEST_F(Credits, EachBusyConnectionHasAReceiveForEveryCredit) {
  add_busy_clients(20);
  EXPECT_GE(receive_bytes(), 20 * settings.receive_set_bytes());
  for (RdmaClient& client : clients) {
    pass_through(client, settings.credits);
    EXPECT_EQ(burst(client, 1), settings.credits);
  }
}

TEST_F(Credits, IdleConnectionsCostLittleAndAreGrantedNoMoreThanTheirQueueHas) {
  for (int i = 0; i < 40; ++i) clients.emplace_back(server, fabric);
  EXPECT_EQ(receive_bytes(),
            4 * settings.receive_set_bytes() + 5 * settings.frugal_receive_bytes());
  EXPECT_EQ(burst(clients.front(), 1), settings.credits);
  EXPECT_EQ(burst(clients.back(), 1), 14);
}

TEST_F(Credits, ReceivesGoWithTheirConnections) {
  add_busy_clients(20);
  keep_only(1);
  EXPECT_LE(receive_bytes(), settings.shared_receive_depth() * settings.inline_bytes);
  pass_through(clients.front(), settings.shared_receive_depth());
  EXPECT_EQ(receive_bytes(), one_queue_bytes);
  EXPECT_EQ(burst(clients.front(), settings.credits), settings.credits);
  EXPECT_EQ(fabric.sends_that_found_no_receive, 0);
  keep_only(0);
  EXPECT_EQ(receive_bytes(), 0);
}

TEST_F(Credits, ASetThatWasOnItsWayOutServesTheNextConnection) {
  add_busy_clients(2);
  keep_only(1);
  pass_through(clients.front(), 60);
  const size_t before = receive_bytes();
  EXPECT_GT(before, one_queue_bytes);
  add_busy_clients(1);
  pass_through(clients.front(), 200);
  EXPECT_EQ(receive_bytes(), before);
}

TEST_F(Credits, ReceivesKeepToTheirBudgetGiveWayToNewConnectionsAndComeBack) {
  const size_t budget = rpc::MemoryBudget::of(server.pool->settings()).queue_bytes;
  add_busy_clients(40);
  const size_t grown = receive_bytes();
  EXPECT_LE(grown, budget / 2);
  while (!server.memory->queues_are_scarce()) {
    ASSERT_TRUE(clients.emplace_back(server, fabric).peer().is_connected());
  }
  pass_through(clients.front(), settings.shared_receive_depth());
  EXPECT_LT(receive_bytes(), grown);

  keep_only(8);
  for (RdmaClient& client : clients) burst(client, 3);
  EXPECT_EQ(receive_bytes(), settings.shared_receive_depth() * settings.inline_bytes);
}

}  // namespace
}  // namespace testing_rpc
