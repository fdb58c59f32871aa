// Replies whose bulk data is not the call's own, and lies in several regions.
#include "tests/rpc/rdma/fake_fabric.h"

namespace testing_rpc {
namespace {

constexpr uint32_t kScriptedProgram = kProbeProgram + 1;

class Scripted final : public rpc::Program {
 public:
  rpc::ProgramInfo info() const override { return {kScriptedProgram, {1, 1}, "scripted"}; }
  io::Task<rpc::Status> handle(rpc::Call& call) override {
    write_results(call.reply);
    co_return rpc::Status::kSuccess;
  }

  std::function<void(rpc::XdrWriter&)> write_results;
};

class BulkItems : public testing::Test {
 protected:
  BulkItems() { server.endpoint.add(program); }

  // Each slice has a region, and so a key, of its own.
  std::vector<rdmapool::Slice> scatter(rpc::Bytes data, size_t slice_bytes) {
    std::vector<rdmapool::Slice> slices;
    for (size_t done = 0; done < data.size(); done += slice_bytes) {
      const rpc::Bytes part = data.subspan(done, std::min(slice_bytes, data.size() - done));
      const rdmapool::Slice region(must(server.pool->allocate(1 << 20)));
      std::copy(part.begin(), part.end(), region.data());
      slices.push_back(rpc::part_of(region, 0, part.size()));
    }
    return slices;
  }

  static WireHeader scripted_call() {
    rpc::XdrWriter call;
    rpc::encode_call(call, 1, {kScriptedProgram, 1, 1});
    return {.xid = 1, .body = call.message().flatten()};
  }

  // Answers as Probe::kGet does, and leaves the reply as the only holder of the data.
  void supply(size_t bytes, size_t slice_bytes) {
    program.write_results = [=, this](rpc::XdrWriter& out) {
      out.bulk_opaque(scatter(pattern(bytes, 1), slice_bytes));
      out.u32(kTrailer);
    };
  }

  Scripted program;
  ProbeServer server;
  FakeFabric fabric{server, {}};
};

TEST_F(BulkItems, SlicesFillAWriteChunkWithNoCopy) {
  constexpr size_t kBytes = 30'001;
  RdmaClient client(server, fabric);
  supply(kBytes, 7001);
  WireHeader call = scripted_call();
  call.writes.push_back(client.offer(kBytes, 4096));
  const auto reply = client.exchange(call);
  ASSERT_TRUE(reply);
  EXPECT_TRUE(same(RdmaClient::assemble(*reply), probe_reply(1, Probe::kGet, kBytes)));
  EXPECT_EQ(server.endpoint.counters().write_chunks.get(), 1);
  EXPECT_EQ(server.endpoint.counters().rdma.copied_payload_bytes.get(), 0);
  EXPECT_EQ(server.memory->stats().peak_leased_bytes, 0);
}

TEST_F(BulkItems, SlicesGoInlineOrToAReplyChunk) {
  RdmaClient client(server, fabric);
  for (const size_t bytes : {1001, 30'001}) {
    supply(bytes, bytes / 3);
    WireHeader call = scripted_call();
    call.reply_chunk = client.offer(40'000, 4096);
    const auto reply = client.exchange(call);
    ASSERT_TRUE(reply);
    EXPECT_TRUE(same(RdmaClient::assemble(*reply), probe_reply(1, Probe::kGet, bytes))) << bytes;
  }
  EXPECT_EQ(server.endpoint.counters().reply_chunks.get(), 1);
}

TEST_F(BulkItems, OneThatMayNotUseAChunkLeavesItToTheNext) {
  RdmaClient client(server, fabric);
  const Data in_stream = pattern(100, 2);
  const Data in_chunk = pattern(200, 3);
  program.write_results = [&](rpc::XdrWriter& out) {
    out.bulk_fixed(pooled(*server.pool, in_stream), rpc::MayUseChunk::kNo);
    out.bulk_opaque(pooled(*server.pool, in_chunk));
  };
  WireHeader call = scripted_call();
  for (int chunk = 0; chunk < 2; ++chunk) call.writes.push_back(client.offer(4096, 4096));
  const auto reply = client.exchange(call);
  ASSERT_TRUE(reply);

  rpc::XdrWriter stream;
  rpc::encode_reply(stream, 1, rpc::Status::kSuccess);
  stream.fixed(in_stream);
  stream.u32(200);
  EXPECT_TRUE(same(reply->body, stream.xdr()));
  ASSERT_EQ(reply->writes.size(), 2);
  EXPECT_TRUE(same(in_chunk, RdmaClient::bytes_of(reply->writes[0].at(0))));
  EXPECT_EQ(reply->writes[1].at(0).bytes, 0);
}

}  // namespace
}  // namespace testing_rpc
