// Who may push whose results out of the reply cache.
#include "tests/rpc/probe_program.h"

namespace testing_rpc {
namespace {

class SilentConnection final : public rpc::Connection {
 public:
  SilentConnection(rpc::Endpoint& endpoint, const io::Address& peer)
      : Connection(endpoint, rpc::Transport::kTcp, peer, peer) {}

  bool is_stranger() const override { return !endpoint().admits(peer(), local()); }

 private:
  void on_close() override {}
  io::SysResult<void> send_call(rpc::Bytes /*message*/) override { return io::Errno{ENOTCONN}; }
  size_t max_unanswered_callbacks() const override { return 0; }
};

class RunCounter final : public rpc::Program {
 public:
  rpc::ProgramInfo info() const override { return {kProbeProgram, {3, 3}, "runs"}; }
  bool needs_reply_cache(const rpc::Call& /*call*/) const override { return true; }
  uint32_t reply_cache_group(const rpc::Call& /*call*/) const override { return group; }
  io::Task<rpc::Status> handle(rpc::Call& call) override {
    call.reply.u32(++runs);
    if (refuses) call.note_refusal();
    co_return rpc::Status::kSuccess;
  }

  uint32_t runs = 0;
  uint32_t group = 0;
  bool refuses = false;
};

class CacheSharing : public testing::Test {
 protected:
  static constexpr uint32_t kEntries = 64;
  static constexpr const char* kStranger = "192.0.2.99";

  explicit CacheSharing(io::Duration lifetime = std::chrono::hours(1)) : cache(kEntries, lifetime) {
    endpoint.add(program);
  }

  // Gives how many of the calls ran.
  uint32_t send(const std::string& host, uint32_t calls, uint32_t first_xid = 0) {
    const uint32_t before = program.runs;
    const auto connection = std::make_shared<SilentConnection>(endpoint, *io::Address::parse(host));
    for (uint32_t xid = first_xid; xid < first_xid + calls; ++xid) {
      const rpc::XdrWriter message = probe_call(xid, Probe::kCount);
      rpc::Call call;
      call.begin(connection);
      call.message = message.message();
      EXPECT_TRUE(server.run(endpoint.serve(call)));
    }
    return program.runs - before;
  }

  RunCounter program;
  TestServer server;
  rpc::ReplyCache cache;
  rpc::Endpoint endpoint{*server.memory, cache, {.admits = [](const auto& peer, const auto&) {
                           return peer.host_text() != kStranger;
                         }}};
};

TEST_F(CacheSharing, AFloodPushesOutOnlyItsOwnResults) {
  send("192.0.2.1", kEntries / 4);
  send("192.0.2.2", 10 * kEntries);
  EXPECT_EQ(send("192.0.2.1", kEntries / 4), 0);
  EXPECT_EQ(send("192.0.2.2", kEntries / 2, 10 * kEntries - kEntries / 2), 0);
  EXPECT_EQ(send("192.0.2.2", 1), 1);
}

TEST_F(CacheSharing, ANewHostGetsItsPartOfAFullCache) {
  send("192.0.2.1", kEntries);
  send("192.0.2.2", kEntries / 2);
  EXPECT_EQ(send("192.0.2.2", kEntries / 2), 0);
  EXPECT_EQ(send("192.0.2.1", kEntries / 2, kEntries / 2), 0);
}

TEST_F(CacheSharing, WithMoreHostsThanEntriesTheNewestAreKept) {
  for (uint32_t host = 0; host < 2 * kEntries; ++host) {
    send("198.51.100." + std::to_string(host), 1, host);
    ASSERT_EQ(send("198.51.100." + std::to_string(host), 1, host), 0) << host;
  }
  EXPECT_EQ(send("198.51.100.0", 1), 1);
}

TEST_F(CacheSharing, StrangersRefusalsAndOtherGroupsPushOutNothing) {
  send("192.0.2.1", kEntries);
  send(kStranger, 2 * kEntries);
  program.refuses = true;
  send("192.0.2.2", 2 * kEntries);
  program.refuses = false;
  program.group = 1;
  send("192.0.2.1", 2 * kEntries, kEntries);
  program.group = 0;
  EXPECT_EQ(send("192.0.2.1", kEntries), 0);
}

class CacheExpiry : public CacheSharing {
 protected:
  CacheExpiry() : CacheSharing(io::Duration::zero()) {}
};

TEST_F(CacheExpiry, AnExpiredCallRunsAgain) {
  for (const char* host : {"192.0.2.1", "192.0.2.2", "192.0.2.1"}) {
    EXPECT_EQ(send(host, kEntries - 8), kEntries - 8);
  }
}

}  // namespace
}  // namespace testing_rpc
