#include "nfs/proxy/reserved_ports.h"
#include "tests/nfs/proxy/fixture.h"

namespace testing_upstream {
namespace {

using nfs::access::Squash;
using Ids = std::vector<uint32_t>;

constexpr rpc::AuthSys kRoot{.uid = 0, .gid = 0, .group_slots = {0, 7}, .group_count = 2};
constexpr rpc::AuthSys kInRootsGroup{.uid = 5, .gid = 6, .group_slots = {7, 0}, .group_count = 2};
constexpr rpc::AuthSys kMinusOne{.uid = UINT32_MAX, .gid = UINT32_MAX};

class Policy : public ProxyTest {
 protected:
  void start_with(Squash squash) {
    settings.policy.identities = {squash, 98, 99};
    start();
  }

  // The user, the group and the other groups.
  Ids seen_upstream(const rpc::AuthSys* stated, rpc::Procedure procedure = kGetattr) {
    submit(Builder::call(++xid_, procedure, stated).words({12345}).wire());
    const Wire call = link().receive().value();
    const rpc::CallHeader header = header_of(call);
    EXPECT_EQ(header.xid, xid_);
    EXPECT_EQ(call.size(), header.size + 4);
    EXPECT_EQ(rpc::load_u32(&call[header.size]), 12345U);
    if (header.flavor != rpc::AuthFlavor::kSys) return {};
    Ids ids{header.sys.uid, header.sys.gid};
    for (const uint32_t group : header.sys.groups()) ids.push_back(group);
    return ids;
  }

  std::optional<rpc::Status> outcome(ChunkedCall& call) {
    return await(call) ? status_of(call.reply()) : std::nullopt;
  }

 private:
  uint32_t xid_ = 0;
};

TEST_F(Policy, SquashRootLeavesNoWayToBeRoot) {
  start_with(Squash::kRoot);
  EXPECT_EQ(seen_upstream(&kRoot), (Ids{98, 99, 99, 7}));
  EXPECT_EQ(seen_upstream(&kRoot, kCompound), (Ids{98, 99, 99, 7}));
  EXPECT_EQ(seen_upstream(&kInRootsGroup), (Ids{5, 6, 7, 99}));
  EXPECT_EQ(seen_upstream(&kMinusOne), (Ids{98, 99}));
  EXPECT_EQ(seen_upstream(nullptr), (Ids{98, 99}));
  EXPECT_EQ(seen_upstream(&kAlice), (Ids{1001, 1001}));
  EXPECT_EQ(seen_upstream(nullptr, nfs3(nfs::Procedure3::kNull)), Ids{});
  EXPECT_EQ(stats().squashed_calls, 5U);
}

TEST_F(Policy, SquashAllDropsTheGroups) {
  start_with(Squash::kAll);
  EXPECT_EQ(seen_upstream(&kInRootsGroup), (Ids{98, 99}));
}

TEST_F(Policy, ANewPolicyAppliesToTheNextCall) {
  start_with(Squash::kNone);
  EXPECT_EQ(seen_upstream(&kRoot), (Ids{0, 0, 0, 7}));
  settings.policy.identities.squash = Squash::kRoot;
  proxy->set_policy(settings.policy);
  EXPECT_EQ(seen_upstream(&kRoot), (Ids{98, 99, 99, 7}));
}

TEST_F(Policy, AClientTakenOffTheListGetsNotEvenACachedReply) {
  start();
  relay(submit(plain_call(1, kRename)), plain_reply(1));
  settings.policy.clients.this_machine = false;
  proxy->set_policy(settings.policy);
  EXPECT_FALSE(proxy->admits(chunked_client->peer(), chunked_client->local()));
  EXPECT_EQ(outcome(submit(plain_call(1, kRename))), rpc::Status::kAuthTooWeak);
  EXPECT_EQ(outcome(submit(plain_call(2, kMount))), rpc::Status::kAuthTooWeak);
  EXPECT_EQ(stats().forwarded_calls, 1U);
  EXPECT_EQ(stats().refused_calls, 2U);
}

TEST_F(Policy, SecureRefusesATcpClientOnAnOrdinaryPort) {
  settings.policy.secure = true;
  start();
  testing_rpc::TestClient client(server.address);
  const Wire call = plain_call(1);
  ASSERT_TRUE(client.send({call}));
  EXPECT_EQ(status_of(client.receive()), rpc::Status::kAuthTooWeak);
  EXPECT_EQ(stats().connects, 0U);
}

TEST_F(Policy, KerberosPassesUntouchedOnlyWithoutSquashing) {
  start_with(Squash::kNone);
  const Wire call = Builder::gss_call(1, kRead, 3).opaque(noise(90)).wire();
  submit(call);
  EXPECT_EQ(link().receive(), call);
  for (const Squash squash : {Squash::kRoot, Squash::kAll}) {
    settings.policy.identities.squash = squash;
    proxy->set_policy(settings.policy);
    EXPECT_EQ(outcome(submit(Builder::gss_call(2, kRead, 1).wire())), rpc::Status::kAuthTooWeak);
  }
  EXPECT_EQ(stats().forwarded_calls, 1U);
}

TEST_F(Policy, OtherFlavorsAndChunksInsideTheHeaderNeverReachTheUpstream) {
  start_with(Squash::kRoot);
  constexpr uint32_t kAuthShort = 2;
  const Wire shorthand = Builder().words({1, 0, 2, 100003, 3, 1, kAuthShort, 4, 0, 0, 0}).wire();
  EXPECT_EQ(outcome(submit(shorthand)), rpc::Status::kAuthTooWeak);
  const Wire zeros(8);
  EXPECT_EQ(outcome(submit(plain_call(2), {}, {{48, zeros}})), rpc::Status::kGarbageArguments);
  EXPECT_EQ(stats().forwarded_calls, 0U);
}

// By the host's own services, or by connections that other tests have just closed.
uint64_t reserved_ports_taken() {
  using nfs::proxy::ReservedPorts;
  uint64_t taken = 0;
  for (uint16_t port = ReservedPorts::kFirst; port < ReservedPorts::kFirst + ReservedPorts::kCount;
       ++port) {
    const io::Address address = nfs::proxy::any_address(AF_INET).with_port(port);
    if (!nfs::proxy::bind_source(io::tcp_socket(AF_INET)->get(), address)) ++taken;
  }
  return taken;
}

TEST_F(Policy, AReservedPortIsUsedOrRefusedAtStart) {
  settings.reserved_port = true;
  const auto allowed = nfs::proxy::check_reserved_ports();
  if (!allowed) {
    const auto refused = nfs::proxy::Proxy::check(settings);
    ASSERT_FALSE(refused);
    EXPECT_NE(strstr(refused.error().message(), "reserved_port = no"), nullptr);
    return;
  }
  start();
  submit(plain_call(1));
  const uint16_t port = link().peer.port();
  EXPECT_LT(port, 1024);

  testing_rpc::TestClient second(server.address);
  const Wire call = plain_call(1);
  ASSERT_TRUE(second.send({call}));
  const auto second_link = upstream.accept();
  EXPECT_LT(second_link->peer.port(), 1024);
  EXPECT_NE(second_link->peer.port(), port);

  // The upstream's own reply cache should know a client that comes back.
  first_link.reset();
  ASSERT_TRUE(server.run_until([&] { return stats().connections_lost == 1; }));
  chunked_client = std::make_shared<ChunkedClient>(server.endpoint);
  submit(plain_call(1));
  EXPECT_EQ(link().peer.port(), port);

  // Once a client has had its share of the ports, its next connection waits.
  constexpr uint64_t kShare = nfs::proxy::ReservedPorts::kPerClient;
  const uint64_t taken_before = reserved_ports_taken();
  std::vector<std::shared_ptr<ChunkedClient>> many;
  while (stats().connect_failures == 0 && many.size() <= kShare) {
    many.push_back(std::exchange(chunked_client, std::make_shared<ChunkedClient>(server.endpoint)));
    const uint64_t before = stats().connects;
    submit(plain_call(1));
    EXPECT_TRUE(
        server.run_until([&] { return stats().connects + stats().connect_failures > before; }));
  }
  EXPECT_LE(stats().connections, kShare);
  EXPECT_GT(stats().connections + std::max(taken_before, reserved_ports_taken()), kShare - 20);
  for (const auto& client : many) client->close("the test is over");
}

}  // namespace
}  // namespace testing_upstream
