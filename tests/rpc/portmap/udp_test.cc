// A worker's programs over UDP, and the client that calls back that way.
#include "rpc/portmap/look_up.h"
#include "rpc/udp/listener.h"
#include "tests/rpc/portmap/portmap_fixture.h"

namespace rpc::udp {
namespace {

using namespace testing_rpc;

constexpr uint32_t kServed = 400100;
constexpr uint32_t kTcpOnly = 400101;
constexpr size_t kReplyHeaderBytes = 24;

// Its results have as many words as the procedure's number.
class Padder final : public Program {
 public:
  explicit Padder(uint32_t number) : number_(number) {}

  ProgramInfo info() const override { return {number_, {1, 1}, "padder"}; }
  io::Task<Status> handle(Call& call) override {
    ++calls;
    while (stalls) co_await io::sleep_for(std::chrono::milliseconds(1));
    for (uint32_t word = 0; word < call.header.procedure.number; ++word) call.reply.u32(0);
    co_return std::exchange(loses_next_reply, false) ? Status::kNoReply : Status::kSuccess;
  }

  size_t calls = 0;
  bool stalls = false;
  bool loses_next_reply = false;

 private:
  const uint32_t number_;
};

class UdpTest : public testing::Test {
 protected:
  static constexpr std::string_view kStranger = "127.0.0.9";

  UdpTest() {
    server_.endpoint.add(served_);
    server_.endpoint.add(tcp_only_);
  }

  static XdrWriter call_for(uint32_t words, uint32_t program = kServed) {
    XdrWriter call;
    encode_call(call, 7, {program, 1, words});
    return call;
  }
  static std::optional<Status> status_of(Bytes reply) {
    XdrReader in(reply);
    return decode_reply(in);
  }

  Padder served_{kServed};
  Padder tcp_only_{kTcpOnly};
  TestServer server_{TestServer::small_pool(),
                     {.max_connections = 64, .admits = [](const io::Address& peer, const auto&) {
                        return peer.host_text() != kStranger;
                      }}};
  std::unique_ptr<Listener> listener_ =
      must(Listener::open(address_at("127.0.0.1"), {kServed}, {&server_.endpoint}));
  io::Address address_ = listener_->address();
};

TEST_F(UdpTest, ServesOnlyItsOwnPrograms) {
  EXPECT_EQ(exchange_datagram(address_, call_for(100).xdr()).size(), kReplyHeaderBytes + 400);
  EXPECT_EQ(status_of(exchange_datagram(address_, call_for(0, kTcpOnly).xdr())),
            Status::kProgramUnavailable);
  EXPECT_EQ(tcp_only_.calls, 0);
  EXPECT_EQ(server_.endpoint.counters().udp.calls.get(), 1);
}

TEST_F(UdpTest, AStrangerGetsNoMoreThanItSent) {
  DatagramClient stranger(address_, kStranger);
  for (uint32_t words = 0; words < 40; ++words) {
    const XdrWriter call = call_for(words);
    const auto reply = stranger.exchange(call.xdr());
    EXPECT_LE(reply.size(), call.size());
    const bool fits = kReplyHeaderBytes + 4 * size_t{words} <= call.size();
    EXPECT_EQ(status_of(reply), fits ? Status::kSuccess : Status::kSystemError);
  }
}

TEST_F(UdpTest, RepliesAndScrapsAreNotAnswered) {
  DatagramClient stranger(address_, kStranger);
  XdrWriter reply;
  encode_reply(reply, 1, Status::kSuccess);
  stranger.send(reply.xdr());
  XdrWriter scrap;  // A refusal would be longer.
  for (const uint32_t word : {2, 0, 9}) scrap.u32(word);
  stranger.send(scrap.xdr());
  XdrWriter overlong;
  encode_call(overlong, 3, {kServed, 1, 0});
  overlong.fixed(std::vector<std::byte>(kMaxSmallCallBytes));
  stranger.send(overlong.xdr());
  EXPECT_EQ(XdrReader(stranger.exchange(call_for(0).xdr())).u32(), 7);
}

TEST_F(UdpTest, AReplyThatNoClientCouldTakeIsAnError) {
  EXPECT_EQ(status_of(exchange_datagram(address_, call_for(3000).xdr())), Status::kSystemError);
}

TEST_F(UdpTest, OneHostsWaitingCallsLeaveRoomForAnothers) {
  served_.stalls = true;
  DatagramClient greedy(address_, "127.0.0.2");
  const TransportCounters& counters = server_.endpoint.counters().udp;
  for (size_t sent = 1; sent <= 100; ++sent) {
    greedy.send(call_for(0).xdr());
    EXPECT_TRUE(server_.run_until([&] { return served_.calls + counters.refused.get() == sent; }));
  }
  EXPECT_EQ(served_.calls, 48);
  DatagramClient(address_, "127.0.0.3").send(call_for(0).xdr());
  EXPECT_TRUE(server_.run_until([&] { return served_.calls == 49; }));
  served_.stalls = false;
  EXPECT_TRUE(server_.run_until([&] { return counters.connections.get() == 0; }));
}

TEST_F(UdpTest, TheClientAsksAgainWhenAReplyIsLost) {
  served_.loses_next_reply = true;
  Client client(address_, {.timeout = kPatience, .datagram = true});
  EXPECT_EQ(must(server_.run(client.call({kServed, 1, 2}, {}))).size(), 8);
  EXPECT_EQ(served_.calls, 2);
}

TEST_F(UdpTest, TheClientGivesUpInTime) {
  served_.loses_next_reply = true;
  Client client(address_, {.timeout = std::chrono::milliseconds(20), .datagram = true});
  EXPECT_EQ(server_.run(client.call({kServed, 1, 0}, {})).error().code(), ETIMEDOUT);
}

TEST_F(UdpTest, ALookUpOverUdpGivesTheUdpPort) {
  const io::Address address = address_at("127.0.0.1", free_port());
  const TestPortmapper portmapper(address, {tcp_entry(kServed, 1, 5), udp_entry(kServed, 1, 6)});
  const ClientOptions options{.timeout = kPatience, .datagram = true};
  EXPECT_EQ(must(server_.run(portmap::look_up(address, kServed, 1, options))), 6);
}

TEST(UdpReplyLimit, LongRepliesShareOneBudgetThatRefills) {
  constexpr size_t kReplyBytes = 4096;
  ReplyLimit limit;
  const auto bytes_allowed_at = [&](io::Clock::time_point now) {
    size_t bytes = 0;
    for (int i = 0; i < 100; ++i)
      bytes += limit.allows(40, kReplyBytes, false, now) ? kReplyBytes : 0;
    return bytes;
  };
  const auto start = io::Clock::now();
  EXPECT_EQ(bytes_allowed_at(start), 64 << 10);
  EXPECT_TRUE(limit.allows(40, ReplyLimit::kShortReplyBytes, false, start));
  EXPECT_EQ(bytes_allowed_at(start + std::chrono::milliseconds(500)), 32 << 10);
  EXPECT_EQ(bytes_allowed_at(start + std::chrono::hours(1)), 64 << 10);
}

}  // namespace
}  // namespace rpc::udp
