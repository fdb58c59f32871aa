#include <gtest/gtest.h>

#include <set>

#include "nfs/proxy/call_plan.h"
#include "nfs/proxy/reserved_ports.h"
#include "tests/nfs/proxy/messages.h"

namespace testing_upstream {
namespace {

using nfs::proxy::CallPlan;
using nfs::proxy::ReplyScanner;
using nfs::proxy::ReplyShape;
using Items = std::vector<Wire>;

// Feeds the scanner as its steps ask, for as long as the reply lasts.
Items items_in(const Wire& reply, ReplyShape shape) {
  ReplyScanner scanner(shape);
  Wire stream;
  Items items;
  rpc::Bytes left = reply;
  while (true) {
    const ReplyScanner::Step step = scanner.next(stream);
    if (step.kind == ReplyScanner::Step::Kind::kDone) return items;
    if (rpc::padded(step.bytes) > left.size()) return items;
    const rpc::Bytes piece = left.first(step.bytes);
    if (step.kind == ReplyScanner::Step::Kind::kData) {
      items.emplace_back(piece.begin(), piece.end());
    } else {
      EXPECT_GT(step.bytes, 0U);
      stream.insert(stream.end(), piece.begin(), piece.end());
    }
    left = left.subspan(rpc::padded(step.bytes));
  }
}

CallPlan plan_of(const Wire& call) { return nfs::proxy::plan_call(header_of(call), call); }

Builder compound_reply(uint32_t results, uint32_t status = 0) {
  return Builder::reply(1).words({status, 0, results});
}

TEST(ReplyScanner, FindsVersion3Data) {
  for (const size_t bytes : {0, 1, 4, 5001}) {
    const Wire data = noise(bytes);
    EXPECT_EQ(items_in(read3_reply(1, data), ReplyShape::kRead3), Items{data});
    EXPECT_EQ(items_in(read3_reply(1, data, false), ReplyShape::kRead3), Items{data});
    const Wire link = Builder::reply(1).words({0, 1}).fixed(84).opaque(data).wire();
    EXPECT_EQ(items_in(link, ReplyShape::kReadLink3), Items{data});
  }
}

TEST(ReplyScanner, SkipsAVerifier) {
  const Wire reply = Builder()
                         .words({1, 1, 0, 6})
                         .opaque(noise(37))
                         .words({0, 0, 0, 3, 1})
                         .opaque(noise(3))
                         .wire();
  EXPECT_EQ(items_in(reply, ReplyShape::kRead3), Items{noise(3)});
}

TEST(ReplyScanner, FindsNothingInFailures) {
  for (const Wire& reply :
       {Builder::reply(1, rpc::Status::kAuthTooWeak).fixed(200).wire(),
        Builder::reply(1, rpc::Status::kSystemError).words({0, 0, 0, 0, 0}).wire(),
        Builder::reply(1).words({70, 0, 0, 0, 0}).wire()}) {
    EXPECT_EQ(items_in(reply, ReplyShape::kRead3), Items{});
    EXPECT_EQ(items_in(reply, ReplyShape::kCompound), Items{});
  }
  const Wire failed = compound_reply(1, 5).result(Operation4::kRead, 5).words({0, 0}).wire();
  EXPECT_EQ(items_in(failed, ReplyShape::kCompound), Items{});
}

TEST(ReplyScanner, FindsEachItemOfACompoundThatFailsLater) {
  const Wire reply = compound_reply(8, 2)
                         .result(Operation4::kPutRootHandle)
                         .result(Operation4::kGetHandle)
                         .opaque(noise(127))
                         .result(Operation4::kRead)
                         .words({0})
                         .opaque(noise(7))
                         .result(Operation4::kGetAttributes)
                         .words({2, 1, 1})
                         .opaque(noise(12))
                         .result(Operation4::kAccess)
                         .words({1, 1})
                         .result(Operation4::kReadLink)
                         .opaque(noise(9))
                         .result(Operation4::kRead)
                         .words({1, 0})
                         .result(Operation4::kLookUp, 2)
                         .wire();
  EXPECT_EQ(items_in(reply, ReplyShape::kCompound), (Items{noise(7), noise(9), {}}));
}

TEST(ReplyScanner, StopsAtAnUnknownResultAndAtTheCount) {
  const auto then_read = [](Builder start) {
    return std::move(start).result(Operation4::kRead).words({0}).opaque(noise(4)).wire();
  };
  EXPECT_EQ(items_in(then_read(compound_reply(2).words({999, 0})), ReplyShape::kCompound), Items{});
  EXPECT_EQ(
      items_in(then_read(compound_reply(1).result(Operation4::kPutHandle)), ReplyShape::kCompound),
      Items{});
}

TEST(ReplyScanner, NeverFindsMoreThanADamagedReplyHolds) {
  std::minstd_rand random(5);
  for (int round = 0; round < 3000; ++round) {
    Wire reply = round % 2 == 0 ? read3_reply(1, noise(9)) : read4_reply(1, noise(9));
    const uint32_t word = round % 3 == 0 ? UINT32_MAX - random() % 4 : random() % 64;
    rpc::store_u32(&reply[random() % (reply.size() / 4) * 4], word);
    reply.resize(reply.size() - random() % 16);
    size_t found_bytes = 0;
    for (const Wire& item :
         items_in(reply, round % 2 == 0 ? ReplyShape::kRead3 : ReplyShape::kCompound)) {
      found_bytes += item.size();
    }
    EXPECT_LT(found_bytes, reply.size());
  }
}

TEST(CallPlan, SizesReadsAndListings) {
  EXPECT_EQ(plan_of(read3_call(1, 5001)).payload_bytes, 5001U);
  EXPECT_EQ(plan_of(read4_call(1, 5001)).payload_bytes, 5001U);
  EXPECT_EQ(plan_of(read3_call(1, UINT32_MAX)).payload_bytes, nfs::kMaxTransferBytes);
  const Wire listing = Builder::call(1, nfs3(nfs::Procedure3::kReaddirplus))
                           .opaque(noise(9))
                           .fixed(16)
                           .words({8192, 65536})
                           .wire();
  EXPECT_EQ(plan_of(listing).listing_bytes, 65536U);
}

TEST(CallPlan, CachesWhatMustNotRunTwiceUnlessASessionDoes) {
  constexpr uint32_t kRemove4 = 28;
  const auto removal = [](uint32_t minor_version) {
    return Builder::call(1, kCompound)
        .words({0, minor_version, 2})
        .operation(Operation4::kPutRootHandle)
        .words({kRemove4})
        .opaque(noise(3))
        .wire();
  };
  EXPECT_TRUE(plan_of(removal(0)).needs_reply_cache);
  EXPECT_FALSE(plan_of(removal(1)).needs_reply_cache);
  EXPECT_TRUE(plan_of(plain_call(1, kRename)).needs_reply_cache);
  EXPECT_TRUE(plan_of(plain_call(1, kWrite)).needs_reply_cache);
  EXPECT_FALSE(plan_of(read3_call(1, 1)).needs_reply_cache);
  EXPECT_FALSE(plan_of(Builder::gss_call(1, kRename, 1).wire()).needs_reply_cache);
}

TEST(CallPlan, DoesNotLookIntoWrappedArguments) {
  const auto read = [](uint32_t service) {
    return plan_of(Builder::gss_call(1, kRead, service).opaque(noise(8)).words({0, 0, 9}).wire());
  };
  EXPECT_EQ(read(1).shape, ReplyShape::kRead3);
  EXPECT_EQ(read(1).payload_bytes, 9U);
  EXPECT_EQ(read(2).shape, ReplyShape::kOpaque);
  EXPECT_EQ(read(3).shape, ReplyShape::kOpaque);
}

TEST(ReservedPorts, EachClientHasItsOwnOrderOfDistinctPorts) {
  using nfs::proxy::ReservedPorts;
  std::set<uint16_t> first_choices;
  for (int host = 1; host <= 254; ++host) {
    const ReservedPorts ports(io::Address::parse("192.0.2." + std::to_string(host))->host());
    std::set<uint16_t> all;
    for (unsigned i = 0; i < ReservedPorts::kPerClient; ++i) all.insert(ports.at(i));
    ASSERT_EQ(all.size(), ReservedPorts::kPerClient);
    ASSERT_GE(*all.begin(), 665);
    ASSERT_LT(*all.rbegin(), 1024);
    first_choices.insert(ports.at(0));
  }
  EXPECT_EQ(first_choices.size(), 254U);
}

}  // namespace
}  // namespace testing_upstream
