// The protocol tests that run on the fake fabric, here on the guest's device.
#include "tests/rpc/rdma/protocol_test.cc"

namespace testing_rpc {
namespace {

TEST(RdmaListener, RefusesHostsThatAreInNoClientList) {
  ProbeServer server(8, {.admits = [](const io::Address&, const io::Address&) { return false; }});
  const auto fabric = make_fabric(server, {}, "device");
  RdmaClient client(server, *fabric);
  EXPECT_FALSE(client.peer().is_connected());
  EXPECT_TRUE(server.run_until([&] { return server.endpoint.counters().rdma.refused.get() == 1; }));
  EXPECT_EQ(server.pool->stats().peak_registered_bytes, 0);
}

}  // namespace
}  // namespace testing_rpc
