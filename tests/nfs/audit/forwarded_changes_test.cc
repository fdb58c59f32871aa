#include <gtest/gtest.h>

#include <random>

#include "nfs/proxy/audited_changes.h"

namespace nfs::proxy {
namespace {

using Texts = std::vector<std::string>;

// Of a compound with `count` operations, to which no reply came.
Texts changes_in_words(uint32_t count, const std::vector<uint32_t>& words) {
  rpc::XdrWriter call;
  rpc::encode_call(call, 1, {100003, 4, 1});
  for (const uint32_t word : {0U, 2U, count}) call.u32(word);
  for (const uint32_t word : words) call.u32(word);
  rpc::CallHeader header;
  EXPECT_EQ(rpc::decode_call(call.xdr(), header), rpc::Status::kSuccess);
  Texts seen;
  for (const SeenChange& change : changes_in(header, call.message(), {})) {
    seen.push_back(std::string(change.event.operation) + " " + change.event.result);
  }
  return seen;
}

TEST(ForwardedChanges, NoChangeCanHideBehindAnOperationThatIsNotUnderstood) {
  constexpr uint32_t kRemove = 28;
  constexpr uint32_t kExchangeId = 42;
  constexpr uint32_t kGetLayout = 50;
  EXPECT_EQ(changes_in_words(1, {kRemove, 0}), Texts{"remove unknown"});
  EXPECT_EQ(changes_in_words(1, {kExchangeId}), Texts{});
  EXPECT_EQ(changes_in_words(2, {kExchangeId, kRemove, 0}), Texts{"unreadable unknown"});
  EXPECT_EQ(changes_in_words(2, {kGetLayout, kRemove, 0}), Texts{"unreadable unknown"});
  std::vector<uint32_t> many;
  for (int count = 0; count < 100; ++count) many.insert(many.end(), {kRemove, 0});
  EXPECT_EQ(changes_in_words(100, many).back(), "unreadable unknown");
}

TEST(ForwardedChanges, AnyWordsGiveFewChanges) {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::vector<uint32_t> words(random() % 60);
    for (uint32_t& word : words)
      word = static_cast<uint32_t>(random() % (random() % 2 == 0 ? 4 : 80));
    EXPECT_LE(changes_in_words(static_cast<uint32_t>(random()), words).size(), 17);
  }
}

}  // namespace
}  // namespace nfs::proxy
