#include <list>

#include "tests/rpc/probe_program.h"

namespace testing_rpc {
namespace {

class ProbeSet final : public rpc::ProgramSet {
 public:
  std::vector<rpc::Program*> all() override { return {&program}; }

  ProbeProgram program;
};

class Services : public testing::Test {
 protected:
  void TearDown() override {
    listeners_.clear();
    server.stop();
  }

  static io::Address host(std::string_view text) { return *io::Address::parse(text); }

  io::Address listen_at(std::string_view text) {
    listeners_.push_back(must(rpc::tcp::Listener::open(host(text), {&server.endpoint})));
    return listeners_.back()->address();
  }

  // No two of these calls are repeats of each other.
  std::optional<rpc::Status> count_at(std::string_view text) {
    const auto reply = TestClient(listen_at(text)).exchange(probe_call(++xid_, Probe::kCount));
    rpc::XdrReader in(reply.value());
    return rpc::decode_reply(in);
  }

  TestServer server;
  ProbeSet first;
  ProbeSet second;

 private:
  std::list<std::unique_ptr<rpc::tcp::Listener>> listeners_;
  uint32_t xid_ = 0;
};

TEST_F(Services, TheAddressThatAClientConnectsToChoosesItsPrograms) {
  server.endpoint.add_service(first);
  server.endpoint.add_service(second, {host("127.0.0.2"), host("127.0.0.3")});
  for (const char* address : {"127.0.0.1", "127.0.0.2", "127.0.0.3"}) {
    EXPECT_EQ(count_at(address), rpc::Status::kSuccess);
  }
  server.stop();
  EXPECT_EQ(first.program.counted, 1);
  EXPECT_EQ(first.program.closed, 1);
  EXPECT_EQ(second.program.counted, 2);
  EXPECT_EQ(second.program.closed, 2);
}

TEST_F(Services, AnAddressThatNoServiceHasServesNothing) {
  server.endpoint.add_service(first, {host("127.0.0.2")});
  EXPECT_EQ(count_at("127.0.0.3"), rpc::Status::kProgramUnavailable);
}

TEST_F(Services, TheSameCallToAnotherServiceIsNoRepeat) {
  server.endpoint.add_service(first);
  server.endpoint.add_service(second, {host("127.0.0.2")});
  for (const char* address : {"127.0.0.1", "127.0.0.2", "127.0.0.3"}) {
    EXPECT_TRUE(TestClient(listen_at(address)).exchange(probe_call(1, Probe::kCount)));
  }
  EXPECT_EQ(second.program.counted, 1);
  EXPECT_EQ(first.program.counted, 1);  // At its other address, it is one.
}

TEST_F(Services, EachLetsInItsOwnClients) {
  bool is_listed = true;
  server.endpoint.add_service(first);
  server.endpoint.add_service(second, {host("127.0.0.2")},
                              [&](const io::Address&, const io::Address&) { return is_listed; });
  TestClient stays(listen_at("127.0.0.1"));
  TestClient goes(listen_at("127.0.0.2"));
  ASSERT_TRUE(stays.exchange(probe_call(1, Probe::kNull)));
  ASSERT_TRUE(goes.exchange(probe_call(1, Probe::kNull)));
  is_listed = false;
  server.endpoint.close_unadmitted();
  EXPECT_FALSE(goes.receive());
  EXPECT_TRUE(stays.exchange(probe_call(2, Probe::kNull)));
}

TEST_F(Services, OneThatIsRemovedLastsUntilItsConnectionsHaveGone) {
  auto programs = std::make_shared<ProbeSet>();
  const std::weak_ptr<ProbeSet> alive = programs;
  server.endpoint.add_service(first);
  const rpc::ServiceId id =
      server.endpoint.services().add({std::move(programs), {host("127.0.0.2")}});
  TestClient client(listen_at("127.0.0.2"));
  ASSERT_TRUE(client.exchange(probe_call(100, Probe::kCount)));
  server.endpoint.services().remove(id);
  EXPECT_TRUE(client.exchange(probe_call(101, Probe::kCount)));
  EXPECT_EQ(first.program.counted, 0);

  server.endpoint.close_unadmitted();
  EXPECT_FALSE(client.receive());
  EXPECT_TRUE(server.run_until([&] { return alive.expired(); }));
  EXPECT_EQ(count_at("127.0.0.2"), rpc::Status::kSuccess);
  EXPECT_EQ(first.program.counted, 1);
}

}  // namespace
}  // namespace testing_rpc
