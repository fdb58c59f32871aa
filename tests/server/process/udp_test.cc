// Which programs the whole server answers over UDP.
#include "rpc/udp/socket.h"
#include "tests/server/process/fixture.h"

namespace testing_server {
namespace {

class UdpProgram : public Program {
 protected:
  io::Address udp_address(const std::string& service) const {
    const Json now = stats();
    for (const Json& listener : now.at("listeners")) {
      if (listener.at("service") == service && listener.at("transport") == "udp") {
        return *io::Address::parse("127.0.0.1", listener.at("port"));
      }
    }
    throw std::runtime_error("no UDP listener for " + service);
  }

  io::Result<rpc::Client::Results> call(const std::string& service, rpc::Procedure procedure) {
    rpc::Client client(udp_address(service),
                       {.timeout = std::chrono::minutes(1), .datagram = true});
    return loop_->block_on(client.call(procedure, {}));
  }
};

TEST_F(UdpProgram, MountLocksAndQuotasAnswerAndNfsDoesNot) {
  start();
  rpc::Client client(udp_address("mount"), {.timeout = std::chrono::minutes(1), .datagram = true});
  EXPECT_TRUE(mounts(client, "/data"));
  EXPECT_TRUE(has(std::string(rpc::as_text(*call("mount", {100005, 1, 5}))), "/data"));
  EXPECT_TRUE(call("mount", {100011, 2, 0}));
  EXPECT_TRUE(call("nlm", {100021, 4, 0}));
  EXPECT_EQ(call("mount", {100003, 3, 0}).error().code(), EPROTONOSUPPORT);
  EXPECT_EQ(stats().at("udp").at("calls"), 4);
}

TEST_F(UdpProgram, APortThatIsTakenForUdpAloneDoesNotStopTheServer) {
  start();
  const io::Address taken = udp_address("nlm");
  server_->send(SIGTERM);
  ASSERT_EQ(server_->wait(), 0);
  const auto squatter = rpc::udp::Socket::open(taken);
  ASSERT_TRUE(squatter);
  launch(command({"serve", "--set", fmt::format("server.nlm_port={}", taken.port())}));
  EXPECT_TRUE(has(server_->errors(), "using another port"));
  EXPECT_TRUE(call("nlm", {100021, 4, 0}));
}

}  // namespace
}  // namespace testing_server
