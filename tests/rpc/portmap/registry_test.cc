#include <random>

#include "tests/rpc/portmap/portmap_fixture.h"

namespace rpc::portmap {
namespace {

using namespace testing_rpc;

class RegistryTest : public testing::Test {
 protected:
  // The results of a version 4 call.
  XdrReader call(Operation operation, const Entry& entry, const io::Address& peer,
                 std::string_view local = "192.0.2.1") {
    XdrWriter message;
    encode_call(message, 1, procedure_of(operation, kNewestVersion));
    encode(message, entry);
    program_.answer(message.xdr(), peer, address_at(local), false, reply_);
    XdrReader in(reply_.xdr());
    EXPECT_EQ(decode_reply(in), Status::kSuccess);
    return in;
  }
  std::string_view address_of(uint32_t program, uint32_t version,
                              Operation operation = Operation::kGet) {
    return call(operation, {program, version}, remote_).string(100);
  }

  const io::Address remote_ = address_at("192.0.2.2", 700);
  const io::Address root_ = address_at("127.0.0.1", 700);
  const io::Address user_ = address_at("127.0.0.1", 40000);
  Registry registry_{{tcp_entry(100021, 4, 258), {100021, 4, "tcp6", "::.1.3"}}};
  udp::SmallProgram program_{kProgram, {2, 4}, [this](udp::SmallCall& call, XdrWriter& results) {
                               return registry_.handle(call, results);
                             }};
  XdrWriter reply_;
};

TEST_F(RegistryTest, AnswersWithTheAddressThatWasCalled) {
  EXPECT_EQ(address_of(100021, 4), "192.0.2.1.1.2");
  EXPECT_EQ(address_of(100021, 1), "192.0.2.1.1.2");
  EXPECT_EQ(address_of(100021, 1, Operation::kGetExactVersion), "");
  EXPECT_EQ(address_of(7, 1), "");
  EXPECT_EQ(
      call(Operation::kGet, {100021, 4}, address_at("2001:db8::2"), "2001:db8::1").string(100),
      "2001:db8::1.1.3");
}

TEST_F(RegistryTest, OnlyThisMachineChangesIt) {
  const Entry statd = tcp_entry(100024, 1, 5);
  EXPECT_FALSE(call(Operation::kSet, statd, remote_).boolean());
  EXPECT_TRUE(call(Operation::kSet, statd, root_).boolean());
  EXPECT_FALSE(call(Operation::kSet, tcp_entry(100024, 1, 6), user_).boolean());
  EXPECT_FALSE(call(Operation::kUnset, statd, remote_).boolean());
  EXPECT_FALSE(call(Operation::kUnset, statd, user_).boolean());
  EXPECT_EQ(address_of(100024, 1), "192.0.2.1.0.5");
  EXPECT_TRUE(call(Operation::kUnset, {100024, 1}, root_).boolean());
  EXPECT_EQ(address_of(100024, 1), "");
}

TEST_F(RegistryTest, TheKernelsLockdStartsWithoutDisplacingTheServer) {
  EXPECT_TRUE(call(Operation::kUnset, {100021, 4}, root_).boolean());
  EXPECT_TRUE(call(Operation::kSet, tcp_entry(100021, 3, 9), root_).boolean());
  EXPECT_TRUE(call(Operation::kSet, tcp_entry(100021, 4, 9), root_).boolean());
  EXPECT_EQ(address_of(100021, 4), "192.0.2.1.1.2");
  EXPECT_EQ(address_of(100021, 3), "192.0.2.1.0.9");
}

TEST_F(RegistryTest, ItsSizeIsBounded) {
  size_t accepted = 0;
  for (uint32_t program = 0; program < Registry::kMaxEntries; ++program) {
    accepted += call(Operation::kSet, tcp_entry(program, 1, 1), user_).boolean() ? 1 : 0;
  }
  EXPECT_EQ(accepted, Registry::kMaxEntries - 2);
}

TEST_F(RegistryTest, NoDatagramGetsALongerReply) {
  std::mt19937 random(1);
  size_t answered = 0;
  for (int count = 0; count < 5000; ++count) {
    const auto below = [&](size_t bound) { return static_cast<uint32_t>(random() % bound); };
    XdrWriter message;
    encode_call(message, 1, {kProgram, below(6), below(14)});
    encode(message, {100021, 4});
    if (below(2) == 0) message.overwrite_u32(below(message.size() / 4) * 4, below(20));
    const Bytes sent = message.xdr().first(below(2) == 0 ? below(message.size()) : message.size());
    program_.answer(sent, remote_, address_at("2001:db8:1111:2222:3333:4444:5555:6666"), true,
                    reply_);
    ASSERT_LE(reply_.size(), sent.size());
    answered += reply_.size() > 0 ? 1 : 0;
  }
  EXPECT_GT(answered, 2500);
}

TEST(UniversalAddress, OnlyWellFormedOnesParse) {
  EXPECT_EQ(parse_universal_address("192.0.2.1.8.1"), address_at("192.0.2.1", 2049));
  EXPECT_EQ(parse_universal_address("::1.0.111"), address_at("::1", 111));
  for (const char* text :
       {"", "..", "192.0.2.1", "192.0.2.1.256.1", "::.1.x", "/run/rpcbind.sock"}) {
    EXPECT_FALSE(parse_universal_address(text)) << text;
  }
}

}  // namespace
}  // namespace rpc::portmap
