// An address's share of the heap, for calls that arrive whether or not there is room.
#include "tests/rpc/rdma/fake_fabric.h"

namespace testing_rpc {
namespace {

class HeapShare : public testing::Test {
 protected:
  rpc::HeapCharge take_all_running() {
    return account->running_heap().try_charge(rpc::HeapBudget().running_per_client_bytes);
  }

  ProbeServer server;
  FakeFabric fabric{server, {.credits = 32}};
  const std::shared_ptr<rpc::ClientAccount> account =
      server.memory->account_of(fabric.client_address);
};

TEST_F(HeapShare, AReplyIsChargedUntilItHasLeft) {
  fabric.card.inline_bytes = 0;  // An inline reply has left the heap when it is posted.
  RdmaClient client(server, fabric);
  server.program.set_gate(false);
  client.send(client.prepare(1, Probe::kCount, 0));
  ASSERT_TRUE(server.run_until([&] { return server.program.counted == 1; }));
  const size_t while_running = server.memory->stats().heap_bytes;
  EXPECT_GT(while_running, rpc::Call::kFirstChargeBytes);
  fabric.paused = true;
  server.program.set_gate(true);
  ASSERT_TRUE(server.run_until([&] { return server.memory->stats().heap_bytes < while_running; }));
  EXPECT_GT(server.memory->stats().heap_bytes, 0);
  fabric.paused = false;
  fabric.wake();
  EXPECT_TRUE(client.receive());
  EXPECT_TRUE(server.run_until([&] { return server.memory->stats().heap_bytes == 0; }));
}

TEST_F(HeapShare, CallsWaitForItWithFewerCreditsWhileAnotherAddressIsServed) {
  RdmaClient client(server, fabric);
  rpc::HeapCharge all = take_all_running();
  for (uint32_t xid = 1; xid <= 3; ++xid) client.send(client.prepare(xid, Probe::kCount, 0));
  ASSERT_TRUE(server.run_until([&] { return account->is_waiting(); }));
  fabric.client_address = *io::Address::parse("192.0.2.3", 40000);
  EXPECT_TRUE(RdmaClient(server, fabric).round_trip(1, Probe::kNull, 0));
  EXPECT_EQ(server.program.counted, 0);

  // Room for one call at a time, so the first is answered while the others wait.
  all.resize(rpc::HeapBudget().running_per_client_bytes / 4 * 3 - rpc::Call::kFirstChargeBytes -
             2 * rpc::HeapBudget::kRdmaCallBytes);
  EXPECT_EQ(client.receive().value().credits, 8);
  EXPECT_TRUE(client.receive());
  EXPECT_TRUE(client.receive());
}

TEST_F(HeapShare, AConnectionWhoseCallsHaveNoRoomEvenToWaitIsClosed) {
  RdmaClient client(server, fabric);
  const rpc::HeapCharge running = take_all_running();
  const rpc::HeapCharge waiting =
      account->waiting_heap().try_charge(rpc::HeapBudget().waiting_per_client_bytes);
  EXPECT_FALSE(client.exchange(client.prepare(1, Probe::kNull, 0)));
  EXPECT_EQ(server.endpoint.counters().rdma.stalls.get(), 1);
}

}  // namespace
}  // namespace testing_rpc
