// RPCSEC_GSS over TCP, between the server and a client whose context is GSSAPI's.
#include <set>

#include "rpc/gss/acceptor.h"
#include "rpc/gss/service.h"
#include "tests/rpc/gss/realm.h"
#include "tests/rpc/probe_program.h"

namespace testing_gss {
namespace {

using rpc::Status;
using testing_rpc::Probe;

constexpr Security kFlavors[] = {Security::kKrb5, Security::kKrb5i, Security::kKrb5p};
constexpr rpc::Procedure kWhoAmI{0x20000002, 4, 1};

// Replies with the caller's uid, or -1, and its groups.
class WhoAmI final : public rpc::Program {
 public:
  rpc::ProgramInfo info() const override { return {kWhoAmI.program, {4, 4}}; }
  io::Task<Status> handle(rpc::Call& call) override {
    call.reply.u32(call.user ? call.user->uid : UINT32_MAX);
    call.reply.u32(call.user ? static_cast<uint32_t>(call.user->groups.size()) : 0);
    co_return Status::kSuccess;
  }
};

rpc::Procedure probe(Probe procedure) {
  return {testing_rpc::kProbeProgram, 3, static_cast<uint32_t>(procedure)};
}

Wire arguments_of(uint32_t xid, Probe procedure, size_t size) {
  constexpr size_t kPlainHeaderBytes = 40;
  const Wire call = testing_rpc::probe_call(xid, procedure, size).message().flatten();
  return {call.begin() + kPlainHeaderBytes, call.end()};
}

class Kerberized : public rpc::ProgramSet {
 public:
  explicit Kerberized(krb5_enctype type = ENCTYPE_AES256_CTS_HMAC_SHA1_96, int skew_seconds = 300)
      : realm(type, skew_seconds) {
    server.endpoint.add_service(*this, {}, [this](const auto&, const auto&) { return admits; });
  }
  ~Kerberized() override { server.stop(); }

  std::vector<rpc::Program*> all() override { return {&program, &who_am_i_}; }
  rpc::Authenticator* authenticator_for(const rpc::CallHeader& /*header*/) const override {
    return authenticator_.get();
  }

  // Empty if the server hangs up.
  Wire ask(const Wire& call) {
    EXPECT_TRUE(connection->send({call}));
    if (auto reply = connection->receive()) return std::move(*reply);
    connection = std::make_unique<testing_rpc::TestClient>(server.address);
    return {};
  }
  uint32_t set_up(Initiator& client) {
    return client.finish(ask(Initiator::creation_call({1, probe(Probe::kNull)}, client.step())));
  }
  std::unique_ptr<Initiator> log_in(const std::string& name = "alice", int seconds = 3600) {
    auto client = realm.log_in(name, seconds);
    EXPECT_EQ(set_up(*client), GSS_S_COMPLETE);
    return client;
  }
  Answer call(Initiator& client, const CallShape& shape, rpc::Bytes arguments = {}) {
    return client.open(ask(client.call(shape, arguments)), shape.security);
  }
  Status ping(Initiator& client) { return call(client, {1, kWhoAmI}).status; }

  bool admits = true;
  Realm realm;
  std::atomic<int> look_ups = 0;
  rpc::gss::Service service{realm.keytab(), [this](const std::string& name) { return find(name); }};
  testing_rpc::ProbeProgram program;
  testing_rpc::TestServer server;
  std::unique_ptr<testing_rpc::TestClient> connection =
      std::make_unique<testing_rpc::TestClient>(server.address);

 private:
  rpc::gss::UserCache::Answer find(const std::string& name) {
    using rpc::gss::LocalUser;
    ++look_ups;
    if (name == "unlucky@TEST") return nullptr;
    return std::make_shared<LocalUser>(name == "alice@TEST"
                                           ? LocalUser{false, 1001, 100, std::vector<uint32_t>(40)}
                                           : LocalUser());
  }

  WhoAmI who_am_i_;
  std::unique_ptr<rpc::Authenticator> authenticator_ = service.make_authenticator();
};

void expect_data_intact(Kerberized& served, Initiator& client, size_t size) {
  constexpr size_t kPlainReplyHeaderBytes = 24;
  for (const Security security : kFlavors) {
    for (const Probe procedure : {Probe::kPut, Probe::kGet, Probe::kList}) {
      const Answer answer =
          served.call(client, {7, probe(procedure), security}, arguments_of(7, procedure, size));
      const Wire expected = testing_rpc::probe_reply(7, procedure, size);
      EXPECT_TRUE(
          testing_rpc::same(answer.results, rpc::Bytes(expected).subspan(kPlainReplyHeaderBytes)))
          << rpc::name_of(security) << ", " << size << " bytes";
    }
  }
}

TEST(Gss, EveryAesTypeAgreesWithGssapiAtEveryPlaceInABlock) {
  for (const krb5_enctype type : rpc::gss::kEncryptionTypes) {
    Kerberized served(type);
    const auto client = served.log_in();
    for (size_t size = 0; size <= 52; ++size) expect_data_intact(served, *client, size);
    expect_data_intact(served, *client, 65539);
  }
}

TEST(Gss, TheLargestCallsTakeOneReservationEach) {
  Kerberized served;
  expect_data_intact(served, *served.log_in(), 1 << 20);
  EXPECT_LE(served.server.memory->stats().peak_leased_bytes, rpc::kMaxMessageBytes);
}

// Threads start on demand, so a new one shows that work has left the loop.
TEST(Gss, OnlyLargeBodiesLeaveTheLoop) {
  const auto threads = [] {
    const std::filesystem::directory_iterator tasks("/proc/self/task");
    return std::set<std::filesystem::path>(begin(tasks), end(tasks));
  };
  for (const Probe procedure : {Probe::kPut, Probe::kGet}) {
    Kerberized served;
    const auto client = served.log_in();
    served.ping(*client);
    const auto before = threads();
    for (const size_t size : {16 << 10, 64 << 10}) {
      served.call(*client, {7, probe(procedure), Security::kKrb5p},
                  arguments_of(7, procedure, size));
      EXPECT_EQ(std::ranges::includes(before, threads()), size == 16 << 10);
    }
  }
}

TEST(Gss, AClientNeedNotAskTheServerToProveItself) {
  Kerberized served;
  const auto client = served.realm.log_in("alice");
  client->is_mutual = false;
  ASSERT_EQ(served.set_up(*client), GSS_S_COMPLETE);
  expect_data_intact(served, *client, 33);
}

TEST(Gss, OnlyKrb5pHidesTheData) {
  Kerberized served;
  const auto client = served.log_in();
  const Wire data = testing_rpc::pattern(16, 7);
  for (const Security security : kFlavors) {
    const Wire reply = served.ask(
        client->call({7, probe(Probe::kGet), security}, arguments_of(7, Probe::kGet, 4000)));
    EXPECT_EQ(std::ranges::search(reply, data).empty(), security == Security::kKrb5p);
  }
}

TEST(Gss, APrincipalIsLookedUpOnceAndAnUnknownOneIsAnonymous) {
  Kerberized served;
  for (const auto& [name, uid, groups] :
       {std::tuple("alice", 1001U, 40U), {"eve", UINT32_MAX, 0U}}) {
    for (int i = 0; i < 2; ++i) {
      const Wire results = served.call(*served.log_in(name), {1, kWhoAmI}).results;
      rpc::XdrReader in(results);
      EXPECT_EQ(in.u32(), uid);
      EXPECT_EQ(in.u32(), groups);
    }
  }
  EXPECT_EQ(served.look_ups, 2);
  EXPECT_EQ(served.ping(*served.log_in("unlucky")), Status::kNoReply);
}

TEST(Gss, NoFlippedBitGoesUnnoticed) {
  Kerberized served;
  const auto client = served.log_in();
  const Wire arguments = arguments_of(7, Probe::kPut, 9);
  const size_t header_bytes = client->call({7, probe(Probe::kPut)}, {}).size();
  for (const Security security : {Security::kKrb5i, Security::kKrb5p}) {
    const size_t bytes = client->call({7, probe(Probe::kPut), security}, arguments).size();
    for (size_t at = 0; at < bytes; ++at) {
      Wire call = client->call({7, probe(Probe::kPut), security}, arguments);
      call[at] ^= static_cast<std::byte>(2 << at % 7);
      const Wire reply = served.ask(call);
      rpc::XdrReader in(reply);
      const std::optional<Status> status = rpc::decode_reply(in);
      EXPECT_NE(status, Status::kSuccess) << at;
      if (at >= header_bytes) {
        EXPECT_EQ(status, Status::kGarbageArguments) << at;
      }
    }
  }
  EXPECT_EQ(served.ping(*client), Status::kSuccess);
}

TEST(Gss, ABodyFromAnotherCallIsRefused) {
  Kerberized served;
  const auto client = served.log_in();
  for (const Security security : {Security::kKrb5i, Security::kKrb5p}) {
    const CallShape shape{.procedure = kWhoAmI, .security = security, .sequence_in_body = 999};
    EXPECT_EQ(served.call(*client, shape).status, Status::kGarbageArguments);
  }
}

TEST(Gss, ARotatedTokenIsTakenAndOneThatIsNotEncryptedIsNot) {
  Kerberized served;
  const auto client = served.log_in();
  const auto status_with = [&](bool encrypts, uint8_t rotation) {
    Wire call = client->call({1, kWhoAmI, Security::kKrb5p}, {});
    rpc::XdrWriter body;
    body.u32(client->last_sequence);
    call.resize(call.size() - 4 - client->wrap(body.xdr()).size());
    Wire token = client->wrap(body.xdr(), encrypts);
    token[7] = std::byte{rotation};
    std::rotate(token.begin() + 16, token.end() - rotation, token.end());
    body.clear();
    body.opaque(token);
    body.message().append_to(call);
    return client->open(served.ask(call), Security::kKrb5p).status;
  };
  EXPECT_EQ(status_with(true, 28), Status::kSuccess);
  EXPECT_EQ(status_with(false, 0), Status::kGarbageArguments);
}

TEST(Gss, AReplayIsIgnoredOnVersion3AndEndsAConnectionOfVersion4) {
  Kerberized served;
  const auto client = served.log_in();
  const Wire count = client->call({1, probe(Probe::kGet)}, arguments_of(1, Probe::kGet, 4));
  EXPECT_FALSE(served.ask(count).empty());
  EXPECT_TRUE(served.connection->send({count}));
  EXPECT_EQ(served.ping(*client), Status::kSuccess);

  const Wire call = client->call({2, kWhoAmI}, {});
  EXPECT_FALSE(served.ask(call).empty());
  EXPECT_TRUE(served.ask(call).empty());
  EXPECT_EQ(served.service.stats().replays, 2U);
}

TEST(Gss, AResentCallGetsItsFirstAnswerWrappedAnewAndNobodyElseDoes) {
  Kerberized served;
  const auto first = served.log_in("eve");
  const CallShape shape{5, probe(Probe::kCount), Security::kKrb5p};
  const Wire results = served.call(*first, shape).results;
  EXPECT_EQ(served.call(*first, shape).results, results);
  EXPECT_EQ(served.call(*served.log_in("eve"), shape).results, results);
  EXPECT_EQ(served.program.counted, 1U);
  EXPECT_NE(served.call(*served.log_in("mallory"), shape).results, results);
}

TEST(Gss, BadCredentialsGetTheirErrors) {
  Kerberized served;
  const auto client = served.log_in();
  const auto status_of = [&](const CallShape& shape) { return served.call(*client, shape).status; };
  EXPECT_EQ(status_of({.procedure = kWhoAmI, .version = 2}), Status::kBadCredentials);
  EXPECT_EQ(status_of({.procedure = kWhoAmI, .version = 2, .control = 1}),
            Status::kRejectedCredentials);
  EXPECT_EQ(status_of({.procedure = kWhoAmI, .control = 3}), Status::kBadCredentials);
  EXPECT_EQ(status_of({.procedure = kWhoAmI, .control = 4}), Status::kBadCredentials);
  EXPECT_EQ(status_of({1, kWhoAmI, Security{0}}), Status::kBadCredentials);
  EXPECT_EQ(status_of({1, kWhoAmI, Security{4}}), Status::kBadCredentials);
  EXPECT_EQ(status_of({1, {99, 1, 0}}), Status::kProgramUnavailable);
  EXPECT_EQ(status_of({.procedure = kWhoAmI, .sequence = 0x80000000}), Status::kGssContextProblem);
  EXPECT_EQ(served.ping(*client), Status::kGssCredentialProblem);
}

TEST(Gss, AContextEndsWhenItIsDestroyed) {
  Kerberized served;
  const auto client = served.log_in();
  EXPECT_EQ(served.call(*client, {.procedure = probe(Probe::kNull), .control = 3}).status,
            Status::kSuccess);
  EXPECT_EQ(served.ping(*client), Status::kGssCredentialProblem);
  EXPECT_EQ(served.service.stats().contexts, 0U);
}

TEST(Gss, AContextEndsWithItsTicket) {
  Kerberized served(ENCTYPE_AES256_CTS_HMAC_SHA1_96, 2);
  const auto client = served.log_in("alice", 2);
  Status status = Status::kSuccess;
  EXPECT_TRUE(served.server.run_until([&] {
    served.server.run(io::sleep_for(std::chrono::milliseconds(100)));
    status = served.ping(*client);
    return status != Status::kSuccess;
  }));
  EXPECT_EQ(status, Status::kGssContextProblem);
}

TEST(Gss, AContextIsRetiredShortlyBeforeItsTicketEndsUnlessThatIsNear) {
  Realm realm(ENCTYPE_AES256_CTS_HMAC_SHA1_96, 300);
  for (const auto& [ticket, context] : {std::pair(3600, 3570), {60, 40}, {5, 305}}) {
    const Wire token = realm.log_in("alice", ticket)->step();
    const auto accepted = rpc::gss::accept_token(realm.keytab(), token);
    ASSERT_TRUE(accepted.context);
    const std::chrono::duration<double> left = accepted.context->expiry - io::Clock::now();
    EXPECT_NEAR(left.count(), context, 10);
  }
}

TEST(Gss, ANewKeytabServesAtOnceAndOldContextsGoOn) {
  Kerberized served;
  const auto early = served.log_in();
  const auto late = served.realm.log_in("alice");
  served.realm.replace_key();
  EXPECT_EQ(served.ping(*early), Status::kSuccess);
  EXPECT_NE(served.set_up(*late), GSS_S_COMPLETE);
  EXPECT_EQ(served.ping(*served.log_in()), Status::kSuccess);
}

TEST(Gss, AStrangerIsRefusedUnlessItMayBeAClientFromBeforeARestart) {
  Kerberized served;
  const auto client = served.log_in();
  served.admits = false;
  served.connection = std::make_unique<testing_rpc::TestClient>(served.server.address);
  EXPECT_EQ(served.ping(*client), Status::kAuthTooWeak);
  const Wire reply = served.ask(Initiator::creation_call({1, probe(Probe::kNull)}, {}));
  rpc::XdrReader in(reply);
  EXPECT_EQ(rpc::decode_reply(in), Status::kAuthTooWeak);
  client->handle.front() ^= std::byte{1};
  EXPECT_EQ(served.ping(*client), Status::kNoReply);
}

TEST(Gss, ATokenThatIsCutShortHasAReasonForTheLog) {
  Realm realm(ENCTYPE_AES256_CTS_HMAC_SHA1_96, 300);
  const Wire token = realm.log_in("alice")->step();
  const rpc::Bytes half = rpc::Bytes(token).first(token.size() / 2);
  EXPECT_EQ(rpc::gss::accept_token(realm.keytab(), half).problem, "its token is damaged");
}

TEST(Gss, OnlyATicketForNfsMakesAContext) {
  Kerberized served;
  const auto client = served.realm.log_in("alice");
  const Wire token = client->step();
  const auto status_of = [&](uint32_t control, rpc::Bytes sent) {
    const CallShape shape{.procedure = probe(Probe::kNull), .control = control};
    return client->finish(served.ask(Initiator::creation_call(shape, sent)));
  };
  EXPECT_EQ(status_of(1, {}), GSS_S_DEFECTIVE_TOKEN);
  EXPECT_NE(status_of(1, rpc::Bytes(token).first(token.size() / 2)), GSS_S_COMPLETE);
  EXPECT_EQ(status_of(2, token), GSS_S_NO_CONTEXT);
  served.realm.replace_key("host/server.example@TEST");
  EXPECT_NE(served.set_up(*served.realm.log_in("alice")), GSS_S_COMPLETE);
  served.service.set_keytab(served.realm.keytab() + ".absent");
  EXPECT_EQ(status_of(1, token), GSS_S_NO_CRED);
  EXPECT_EQ(served.service.stats().refused_tickets, 5U);
  EXPECT_EQ(served.service.stats().contexts, 0U);
}

}  // namespace
}  // namespace testing_gss
