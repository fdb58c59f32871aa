#include "rpc/tcp/client.h"

#include "tests/rpc/portmap/portmap_fixture.h"

namespace rpc {
namespace {

using namespace testing_rpc;

class ClientTest : public testing::Test {
 protected:
  int failure_of(Client& client, const Procedure& procedure = kDump) {
    const auto results = loop_->block_on(client.call(procedure, {}));
    return results ? 0 : results.error().code();
  }

  static constexpr Procedure kDump = portmap::procedure_of(portmap::Operation::kDump);
  io::BlockingPool blocking_;
  std::unique_ptr<io::Loop> loop_ = must(io::Loop::create(blocking_));
  io::Address address_ = address_at("127.0.0.1", free_port());
};

TEST_F(ClientTest, ConnectsAgainAfterAFailure) {
  Client client(address_, {.timeout = kPatience});
  EXPECT_EQ(failure_of(client), ECONNREFUSED);
  const TestPortmapper server(address_);
  EXPECT_EQ(failure_of(client), 0);
  EXPECT_EQ(failure_of(client, {1, 1, 0}), EPROTONOSUPPORT);
  EXPECT_EQ(failure_of(client), 0);
}

TEST_F(ClientTest, BoundsTheReply) {
  const TestPortmapper server(address_, std::vector(200, tcp_entry(1, 1, 1)));
  Client roomy(address_, {.timeout = kPatience});
  EXPECT_EQ(failure_of(roomy), 0);
  Client tight(address_, {.timeout = kPatience, .max_reply_bytes = 1000});
  EXPECT_EQ(failure_of(tight), EMSGSIZE);
}

TEST_F(ClientTest, GivesUpOnASilentServer) {
  const io::Fd silent = must(io::listen_tcp(address_));
  Client client(address_, {.timeout = std::chrono::milliseconds(20)});
  EXPECT_EQ(failure_of(client), ETIMEDOUT);
}

TEST_F(ClientTest, CanBeInterrupted) {
  const io::Fd silent = must(io::listen_tcp(address_));
  Interrupter interrupter;
  io::Timer timer([&] { interrupter.interrupt(); });
  timer.start(std::chrono::milliseconds(10));
  Client client(address_, {.timeout = io::kForever, .interrupter = &interrupter});
  EXPECT_EQ(failure_of(client), ECANCELED);
  EXPECT_EQ(failure_of(client), ECANCELED);
}

TEST_F(ClientTest, NamesAMissingUnixSocket) {
  Client client(UnixSocket{"/nonexistent/socket"});
  const auto connected = loop_->block_on(client.connect());
  ASSERT_FALSE(connected);
  EXPECT_STREQ(connected.error().message(),
               "cannot call /nonexistent/socket: No such file or directory");
}

}  // namespace
}  // namespace rpc
