// Connections whose sockets are not being read, and the descriptors that connections take.
#include <list>

#include "tests/rpc/probe_program.h"

namespace testing_rpc {
namespace {

void reset(std::optional<TestClient>& client) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(client->socket.fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  client.reset();
}

TEST(HangingUp, IsSeenAtTheLimitOfCallsAndTheRestAreNotRun) {
  for (const bool resets : {true, false}) {
    ProbeServer server(64, {.max_calls_in_flight = 4});
    server.program.set_gate(false);
    std::optional<TestClient> client(std::in_place, server.address);
    for (uint32_t xid = 1; xid <= 10; ++xid) client->send(probe_call(xid, Probe::kCount).message());
    ASSERT_TRUE(server.run_until([&] { return server.program.counted == 4; }));
    resets ? reset(client) : client.reset();
    ASSERT_TRUE(server.run_until([&] { return server.program.closed == 1; }));
    server.program.set_gate(true);
    ASSERT_TRUE(
        server.run_until([&] { return server.endpoint.counters().tcp.connections.get() == 0; }));
    EXPECT_EQ(server.program.counted, 4);
  }
}

TEST(HangingUp, IsSeenWhileACallWaitsForThePoolOrTheHeap) {
  for (const bool for_heap : {true, false}) {
    ProbeServer server(8);
    const auto account = server.memory->account_of(*io::Address::parse("127.0.0.1"));
    const rpc::HeapCharge heap = account->running_heap().try_charge(
        for_heap ? rpc::HeapBudget().running_per_client_bytes : 1);
    const rpc::Reservation pool = account->try_reserve(4 << 20, rpc::MemoryKind::kData);
    std::optional<TestClient> client(std::in_place, server.address);
    client->send(probe_call(1, Probe::kPut, 8192).message());
    ASSERT_TRUE(server.run_until([&] { return account->is_waiting(); }));
    reset(client);
    EXPECT_TRUE(
        server.run_until([&] { return server.endpoint.counters().tcp.connections.get() == 0; }));
  }
}

TEST(Descriptors, OneAddressCannotTakeThemAllAndThoseOfProgramsCount) {
  ProbeServer server(64, {.descriptor_share = {96, 2}});
  std::list<TestClient> clients;
  const auto connect_all = [&](std::string_view host) {
    size_t served = 0;
    while (served < 50 &&
           clients.emplace_back(server.address, host).exchange(probe_call(1, Probe::kNull))) {
      ++served;
    }
    return served;
  };
  EXPECT_EQ(connect_all("127.0.0.1"), 24);
  EXPECT_EQ(connect_all("127.0.0.2"), 8);
  clients.clear();
  ASSERT_TRUE(
      server.run_until([&] { return server.endpoint.counters().tcp.connections.get() == 0; }));
  EXPECT_EQ(connect_all("127.0.0.1"), 24);
}

TEST(Descriptors, ConnectionsWaitInTheKernelWhileNoWorkerTakesThem) {
  ProbeServer server;
  constexpr size_t kBacklog = 1000;
  server.endpoint.arriving_sockets() += kBacklog;
  TestClient client(server.address);
  client.send(probe_call(1, Probe::kNull).message());
  for (int turn = 0; turn < 10; ++turn) server.run(io::sleep_for({}));
  EXPECT_EQ(server.endpoint.counters().tcp.accepted.get(), 0);
  server.endpoint.arriving_sockets() -= kBacklog;
  EXPECT_TRUE(client.receive());
}

}  // namespace
}  // namespace testing_rpc
