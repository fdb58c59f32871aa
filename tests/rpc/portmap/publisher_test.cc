// The built-in portmapper also stands in for rpcbind here. The lab has the real one.
#include "rpc/portmap/publisher.h"

#include "rpc/portmap/rpcbind.h"
#include "tests/rpc/portmap/portmap_fixture.h"

namespace rpc::portmap {
namespace {

using namespace testing_rpc;

constexpr uint32_t kMount = 100005;
constexpr uint32_t kLocks = 100021;

class PublisherTest : public testing::Test {
 protected:
  void TearDown() override { stop(); }

  void start(std::string_view listen = "127.0.0.1") { publisher_ = start_another(listen); }
  std::unique_ptr<Publisher> start_another(std::string_view listen) {
    return loop_->block_on(Publisher::start({{address_at(listen)},
                                             {{kMount, 3, own_port_}, {kLocks, 4, own_port_}},
                                             address_.port(),
                                             "/nonexistent",
                                             {{kLocks, "the lock manager", "stop lockd"}},
                                             std::chrono::milliseconds(1)}));
  }
  void check() { loop_->block_on(publisher_->check()); }
  void stop() {
    own_ = io::Fd();
    loop_->block_on(publisher_->stop());
  }

  uint16_t published_port(uint32_t program, uint32_t version) {
    const auto port = loop_->block_on(look_up(address_, program, version, {.timeout = kPatience}));
    EXPECT_TRUE(port || port.error().code() == ENOENT) << port.error().message();
    return port ? *port : 0;
  }
  void enter(const Entry& entry) { must(loop_->block_on(Rpcbind(address_).set(entry))); }
  void take_out(const Entry& entry) { must(loop_->block_on(Rpcbind(address_).unset(entry))); }
  static uint16_t bound_port(const io::Fd& fd) { return io::local_address(fd.get()).port(); }

  io::BlockingPool blocking_;
  std::unique_ptr<io::Loop> loop_ = must(io::Loop::create(blocking_));
  // A port that is in use at any other address would look alive after these have closed.
  io::Fd own_ = must(io::listen_tcp(address_at("127.0.0.1", free_port())));
  io::Fd other_ = must(io::listen_tcp(address_at("127.0.0.2", free_port())));
  uint16_t own_port_ = bound_port(own_);
  io::Address address_ = address_at("127.0.0.1", free_port());
  std::unique_ptr<Publisher> publisher_;
};

TEST_F(PublisherTest, AnswersByItselfOnTcpAndUdp) {
  start("127.0.0.3");
  EXPECT_EQ(publisher_->mode(), Publisher::Mode::kAnswering);
  EXPECT_EQ(published_port(kMount, 3), own_port_);
  EXPECT_EQ(published_port(100003, 3), 0);

  XdrWriter call;
  encode_call(call, 1, procedure_of(Operation::kGet, kPortmapVersion));
  for (const uint32_t word : {kMount, 3U, uint32_t{IPPROTO_TCP}, 0U}) call.u32(word);
  const auto reply = exchange_datagram(address_at("127.0.0.3", address_.port()), call.xdr());
  XdrReader in(reply);
  EXPECT_EQ(decode_reply(in), Status::kSuccess);
  EXPECT_EQ(in.u32(), own_port_);
}

TEST_F(PublisherTest, IdleConnectionsDoNotKeepOthersOut) {
  start();
  std::vector<std::unique_ptr<TestClient>> idle;
  while (idle.size() <= Responder::kMaxConnections) {
    idle.push_back(std::make_unique<TestClient>(address_));
  }
  EXPECT_EQ(published_port(kMount, 3), own_port_);
  EXPECT_FALSE(idle.front()->receive());
}

TEST_F(PublisherTest, ReplacesWhatADeadServerLeftAndUnregistersAtExit) {
  const TestPortmapper rpcbind(address_);
  enter(tcp_entry(kMount, 3, free_port()));
  enter(tcp_entry(kLocks, 4, own_port_));
  start();
  EXPECT_EQ(publisher_->mode(), Publisher::Mode::kRegistered);
  EXPECT_TRUE(publisher_->notices().empty());
  EXPECT_EQ(published_port(kMount, 3), own_port_);
  EXPECT_TRUE(publisher_->publishes(kLocks));
  stop();
  EXPECT_EQ(published_port(kMount, 3), 0);
  EXPECT_EQ(published_port(kLocks, 4), 0);
}

TEST_F(PublisherTest, LeavesALiveServersEntryAloneUntilItEnds) {
  const TestPortmapper rpcbind(address_);
  enter(tcp_entry(kLocks, 4, bound_port(other_)));
  start();
  EXPECT_TRUE(publisher_->publishes(kMount));
  EXPECT_FALSE(publisher_->publishes(kLocks));
  ASSERT_EQ(publisher_->notices().size(), 1);
  EXPECT_NE(publisher_->notices()[0].find("lockd"), std::string::npos);
  EXPECT_EQ(published_port(kLocks, 4), bound_port(other_));

  other_ = io::Fd();
  loop_->block_on(publisher_->refresh());
  EXPECT_TRUE(publisher_->notices().empty());
  EXPECT_EQ(published_port(kLocks, 4), own_port_);
}

TEST_F(PublisherTest, AtExitLeavesAnEntryThatAnotherServerHasTakenOver) {
  const TestPortmapper rpcbind(address_);
  start();
  take_out({kLocks, 4});
  enter(tcp_entry(kLocks, 4, bound_port(other_)));
  stop();
  EXPECT_EQ(published_port(kLocks, 4), bound_port(other_));
}

TEST_F(PublisherTest, NoticesThatItIsDisplacedAndComesBackWhenTheRivalHasGone) {
  const TestPortmapper rpcbind(address_);
  start();
  take_out({kLocks, 4});
  enter(tcp_entry(kLocks, 4, bound_port(other_)));
  check();
  EXPECT_FALSE(publisher_->publishes(kLocks));
  EXPECT_TRUE(publisher_->publishes(kMount));
  EXPECT_EQ(publisher_->notices().size(), 1);
  EXPECT_EQ(published_port(kLocks, 4), bound_port(other_));

  take_out({kLocks, 4});
  check();
  EXPECT_TRUE(publisher_->publishes(kLocks));
  EXPECT_TRUE(publisher_->notices().empty());
  EXPECT_EQ(published_port(kLocks, 4), own_port_);
}

TEST_F(PublisherTest, OfTwoServersOnOnePortOnlyTheLastToStopUnregisters) {
  const TestPortmapper rpcbind(address_);
  start();
  io::Fd second_port = must(io::listen_tcp(address_at("127.0.0.2", own_port_)));
  const auto second = start_another("127.0.0.2");
  EXPECT_TRUE(second->publishes(kLocks));
  stop();
  EXPECT_EQ(published_port(kLocks, 4), own_port_);
  second_port = io::Fd();
  loop_->block_on(second->stop());
  EXPECT_EQ(published_port(kLocks, 4), 0);
}

TEST_F(PublisherTest, LeavesTheUdpEntryOfAServerThatSharesItsPort) {
  const TestPortmapper rpcbind(address_);
  const auto companion = must(udp::Socket::open(address_at("127.0.0.2", own_port_)));
  enter(udp_entry(kMount, 3, own_port_));
  start();
  EXPECT_TRUE(publisher_->publishes(kMount));
  const ClientOptions by_udp{.timeout = kPatience, .datagram = true};
  EXPECT_EQ(must(loop_->block_on(look_up(address_, kMount, 3, by_udp))), own_port_);
}

TEST_F(PublisherTest, AnswersByItselfOnceAnotherServersPortmapperHasGone) {
  {
    const TestPortmapper other_servers(address_);
    start();
  }
  check();
  EXPECT_EQ(publisher_->mode(), Publisher::Mode::kAnswering);
  EXPECT_EQ(published_port(kLocks, 4), own_port_);
}

TEST_F(PublisherTest, LeavesAStoppedRpcbindItsPortAndRegistersWhenItIsBack) {
  const std::vector<Entry> own_entries{{kProgram, kRpcbindVersion, "local", "/run/rpcbind.sock"}};
  {
    const TestPortmapper rpcbind(address_, own_entries);
    start();
  }
  check();
  EXPECT_EQ(publisher_->mode(), Publisher::Mode::kUnavailable);
  EXPECT_FALSE(publisher_->publishes(kLocks));
  EXPECT_EQ(publisher_->notices().size(), 1);
  const TestPortmapper rpcbind(address_, own_entries);
  check();
  EXPECT_EQ(published_port(kLocks, 4), own_port_);
}

TEST_F(PublisherTest, SaysWhenItCanDoNeither) {
  const auto squatter = must(udp::Server::open(address_, {}));
  start();
  EXPECT_EQ(publisher_->mode(), Publisher::Mode::kUnavailable);
  EXPECT_FALSE(publisher_->publishes(kMount));
  ASSERT_EQ(publisher_->notices().size(), 1);
  EXPECT_NE(publisher_->notices()[0].find("mountport="), std::string::npos);
}

}  // namespace
}  // namespace rpc::portmap
