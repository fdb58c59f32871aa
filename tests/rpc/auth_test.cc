#include "rpc/auth/pass_through.h"
#include "tests/rpc/probe_program.h"

namespace testing_rpc {
namespace {

using rpc::Status;

constexpr uint32_t kSealedUid = 4242;
constexpr uint32_t kExpiredSequence = 99;

std::array<std::byte, 4> word_of(uint32_t value) {
  std::array<std::byte, 4> word{};
  rpc::store_u32(word.data(), value);
  return word;
}

// Has the form of RPCSEC_GSS with integrity. The credential is a sequence number, which is repeated
// before the arguments, before the results and in the reply's verifier. The call's verifier is the
// size of what it covers, and the results are followed by theirs.
class Sealer final : public rpc::Authenticator {
 public:
  Status verify(rpc::Envelope& call) override {
    const rpc::CallHeader& header = call.header;
    if (rpc::XdrReader(header.verifier.body).u32() != header.signed_bytes.size()) {
      return Status::kGssCredentialProblem;
    }
    const uint32_t sequence = rpc::XdrReader(header.credential).u32();
    if (sequence == kExpiredSequence) return Status::kGssContextProblem;
    call.user = rpc::User{kSealedUid};
    call.security_context = std::make_shared<uint32_t>(sequence);
    return Status::kSuccess;
  }

  io::Task<Status> unwrap(rpc::Envelope& call) override {
    co_await io::sleep_for(std::chrono::microseconds(1));
    rpc::XdrReader in(call.message, call.header.size);
    if (in.u32() != sequence_of(call)) co_return Status::kGarbageArguments;
    call.header.size = in.position();
    co_return Status::kSuccess;
  }

  void begin_reply(rpc::Envelope& call, Status status, rpc::VersionRange supported) override {
    const auto verifier = word_of(sequence_of(call));
    rpc::encode_reply(call.reply, call.header.xid, status, supported,
                      {rpc::AuthFlavor::kGss, verifier});
    if (status == Status::kSuccess) call.reply.u32(sequence_of(call));
  }

  io::Task<Status> wrap(rpc::Envelope& call, size_t results_position) override {
    call.reply.u32(static_cast<uint32_t>(call.reply.message().whole_size() - results_position));
    co_return Status::kSuccess;
  }

 private:
  static uint32_t sequence_of(const rpc::Envelope& call) {
    return *static_cast<const uint32_t*>(call.security_context.get());
  }
};

// Not idempotent. Gives its argument, the caller's uid or -1, and how often it has run.
class WhoAmI final : public rpc::Program, public rpc::ProgramSet {
 public:
  rpc::ProgramInfo info() const override { return {kProbeProgram, {3, 3}, "who"}; }
  bool needs_reply_cache(const rpc::Call& /*call*/) const override { return true; }
  io::Task<Status> handle(rpc::Call& call) override {
    call.reply.u32(call.arguments().u32());
    call.reply.u32(call.user ? call.user->uid : UINT32_MAX);
    call.reply.u32(++runs);
    co_return Status::kSuccess;
  }

  std::vector<rpc::Program*> all() override { return {this}; }
  rpc::Authenticator* authenticator_for(const rpc::CallHeader& header) const override {
    return header.flavor == rpc::AuthFlavor::kGss ? &sealer_
                                                  : ProgramSet::authenticator_for(header);
  }

  uint32_t runs = 0;

 private:
  mutable Sealer sealer_;
};

class Authentication : public testing::Test {
 protected:
  using Words = std::vector<uint32_t>;
  static constexpr size_t kProgramWord = 3;
  static constexpr size_t kVerifierWord = 11;
  static constexpr size_t kWrappingWord = 12;

  Authentication() { server.endpoint.add_service(program); }

  static Words sealed_call(uint32_t sequence) {
    return {1, 0, 2, kProbeProgram, 3, 1, 6, 4, sequence, 6, 4, 36, sequence, 77};
  }
  static Words sealed_reply(uint32_t sequence, uint32_t runs) {
    return {1, 1, 0, 6, 4, sequence, 0, sequence, 77, kSealedUid, runs, 12};
  }
  static Words with(Words words, size_t index, uint32_t value) {
    words[index] = value;
    return words;
  }

  Words exchange(const rpc::XdrWriter& call) {
    const auto reply = TestClient(server.address).exchange(call).value();
    Words words;
    for (rpc::XdrReader in(reply); in.remaining() > 0;) words.push_back(in.u32());
    return words;
  }
  Words exchange(const Words& words) {
    rpc::XdrWriter call;
    for (const uint32_t word : words) call.u32(word);
    return exchange(call);
  }
  Words exchange_plain(const rpc::AuthSys* credentials) {
    rpc::XdrWriter call;
    rpc::encode_call(call, 1, {kProbeProgram, 3, 1}, credentials);
    call.u32(77);
    return exchange(call);
  }

  WhoAmI program;
  TestServer server;
};

TEST_F(Authentication, PlainFlavorsGiveTheStatedUserOrNone) {
  const rpc::AuthSys alice{.uid = 1001};
  EXPECT_EQ(exchange_plain(&alice), (Words{1, 1, 0, 0, 0, 0, 77, 1001, 1}));
  EXPECT_EQ(exchange_plain(nullptr), (Words{1, 1, 0, 0, 0, 0, 77, UINT32_MAX, 2}));
}

TEST_F(Authentication, ARepeatGetsTheFirstResultsWrappedAnew) {
  EXPECT_EQ(exchange(sealed_call(5)), sealed_reply(5, 1));
  EXPECT_EQ(exchange(sealed_call(6)), sealed_reply(6, 1));
  EXPECT_EQ(server.endpoint.counters().replayed_replies.get(), 1);
}

TEST_F(Authentication, ARepeatThatFailsAnyCheckGetsNoCachedResults) {
  ASSERT_EQ(exchange(sealed_call(5)), sealed_reply(5, 1));
  EXPECT_EQ(exchange(with(sealed_call(6), kVerifierWord, 0)), (Words{1, 1, 1, 1, 13}));
  EXPECT_EQ(exchange(sealed_call(kExpiredSequence)), (Words{1, 1, 1, 1, 14}));
  EXPECT_EQ(exchange(with(sealed_call(7), kWrappingWord, 0)), (Words{1, 1, 0, 6, 4, 7, 4}));
  EXPECT_EQ(program.runs, 1);
}

TEST_F(Authentication, AWeakerFlavorWithTheSameUidIsNoRepeat) {
  ASSERT_EQ(exchange(sealed_call(5)), sealed_reply(5, 1));
  const rpc::AuthSys impostor{.uid = kSealedUid};
  EXPECT_EQ(exchange_plain(&impostor).back(), 2);
}

TEST_F(Authentication, TheRefusalOfAnUnknownProgramIsSigned) {
  EXPECT_EQ(exchange(with(sealed_call(5), kProgramWord, 8)), (Words{1, 1, 0, 6, 4, 5, 1}));
}

TEST(Header, EveryAuthErrorRoundTrips) {
  for (const Status status : {Status::kBadCredentials, Status::kAuthTooWeak,
                              Status::kGssCredentialProblem, Status::kGssContextProblem}) {
    rpc::XdrWriter reply;
    rpc::encode_reply(reply, 1, status);
    rpc::XdrReader in(reply.xdr());
    EXPECT_EQ(rpc::decode_reply(in), status);
  }
}

TEST(PassThrough, AGssCredentialThatIsCutShortHasNoBareArguments) {
  rpc::XdrWriter credential;
  for (const uint32_t word : {1, 0, 77, 1}) credential.u32(word);
  for (size_t size = 0; size <= credential.size(); ++size) {
    const rpc::CallHeader header{.flavor = rpc::AuthFlavor::kGss,
                                 .credential = credential.xdr().first(size)};
    EXPECT_EQ(rpc::has_bare_arguments(header), size == credential.size()) << size;
  }
}

}  // namespace
}  // namespace testing_rpc
