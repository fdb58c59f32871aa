// A burst of large calls on one connection.
#include "rpc/rdma/fetch_window.h"

#include "tests/rpc/rdma/fake_fabric.h"

namespace testing_rpc {
namespace {

class Bursts : public testing::Test {
 protected:
  static constexpr uint32_t kCalls = 24;
  static constexpr size_t kCallBytes = 1 << 20;

  void send_burst(RdmaClient& client) {
    for (uint32_t xid = 1; xid <= kCalls; ++xid) {
      client.send(client.prepare(xid, Probe::kPut, kCallBytes, {.data_chunk = true}));
    }
  }

  ProbeServer server;
  FakeFabric fabric{server, {.credits = 32}};
};

TEST_F(Bursts, AreAnsweredFromAFewBuffers) {
  RdmaClient client(server, fabric);
  send_burst(client);
  for (uint32_t call = 0; call < kCalls; ++call) {
    const auto reply = client.receive();
    ASSERT_TRUE(reply);
    EXPECT_TRUE(
        same(RdmaClient::assemble(*reply), probe_reply(reply->xid, Probe::kPut, kCallBytes)));
  }
  EXPECT_LE(server.memory->stats().peak_leased_bytes,
            rpc::rdma::FetchWindow::kBytes + 2 * kCallBytes);
}

TEST_F(Bursts, LeaveNothingWhenTheirConnectionCloses) {
  {
    RdmaClient client(server, fabric);
    send_burst(client);
    ASSERT_TRUE(client.receive());
  }
  EXPECT_TRUE(server.run_until([&] { return server.memory->stats().heap_bytes == 0; }));
  EXPECT_EQ(server.memory->stats().leased_bytes, 0);
}

}  // namespace
}  // namespace testing_rpc
