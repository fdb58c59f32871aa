// The sequence window, the table of contexts and the cache of users.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "rpc/gss/service.h"

namespace rpc::gss {
namespace {

TEST(SequenceWindow, AgreesWithAListOfEveryNumber) {
  constexpr uint32_t kSize = SequenceWindow::kSize;
  std::mt19937 random(1);
  SequenceWindow window;
  std::set<uint32_t> used{3 * kSize};
  EXPECT_TRUE(window.take(3 * kSize));
  for (int i = 0; i < 20000; ++i) {
    const uint32_t highest = *used.rbegin();
    const uint32_t steps[] = {0, 1, 2, 5, kSize - 1, kSize, kSize + 1};
    const uint32_t step = steps[random() % std::size(steps)];
    const uint32_t sequence = random() % (step > 5 ? 50 : 3) == 0 ? highest + step : highest - step;
    const bool is_fresh = sequence + kSize > highest && used.insert(sequence).second;
    ASSERT_EQ(window.take(sequence), is_fresh) << sequence << " after " << highest;
  }
}

ContextHandle add_to(ContextTable& table, const std::string& principal,
                     io::Duration life = std::chrono::hours(1)) {
  const auto context = std::make_shared<Context>(principal, nullptr, io::Clock::now() + life);
  table.add(context, io::Host());
  return context->handle;
}

TEST(ContextTable, TheExpiredGoFirstAndThenTheLongestUnused) {
  ContextTable table(3);
  const ContextHandle used = add_to(table, "a");
  const ContextHandle idle = add_to(table, "b");
  const ContextHandle expired = add_to(table, "c", {});
  add_to(table, "d");
  EXPECT_EQ(table.evictions(), 0U);
  EXPECT_FALSE(table.find(expired));
  EXPECT_TRUE(table.find(used));
  add_to(table, "e");
  EXPECT_TRUE(table.find(used));
  EXPECT_FALSE(table.find(idle));
  EXPECT_EQ(table.count_live(), 3U);
}

TEST(ContextTable, OnePrincipalAtOneHostPushesOutOnlyItsOwn) {
  ContextTable table(ContextTable::kMaxOfPrincipalAtHost + 2);
  const ContextHandle other = add_to(table, "other");
  for (size_t i = 0; i < 2 * ContextTable::kMaxOfPrincipalAtHost; ++i) add_to(table, "greedy");
  EXPECT_TRUE(table.find(other));
  EXPECT_EQ(table.count_live(), ContextTable::kMaxOfPrincipalAtHost + 1);
}

TEST(ContextTable, ItsChargeCoversAContext) {
  constexpr size_t kIndexBytes = 512;
  EXPECT_LE(sizeof(Context) + sizeof(Tokens) + kMaxPrincipalBytes + kIndexBytes,
            ContextTable::kContextBytes);
}

TEST(UserCache, ItIsBoundedAndAsksAgainAndOutlastsAFailure) {
  io::BlockingPool threads;
  const auto loop = *io::Loop::create(threads);
  bool fails = false;
  const auto look_up = [&](const std::string&) {
    return fails ? nullptr : std::make_shared<const LocalUser>();
  };
  const auto lifetime = std::chrono::hours(1);
  UserCache cache(look_up, 2 * UserCache::kEntryBytes, lifetime);
  for (const char* name : {"a", "b", "c"}) EXPECT_TRUE(loop->block_on(cache.fetch(name, threads)));
  const auto now = io::Clock::now();
  EXPECT_FALSE(cache.find("a", now));
  EXPECT_TRUE(cache.find("b", now));
  EXPECT_FALSE(cache.find("b", now + lifetime));
  EXPECT_TRUE(cache.find("b", now + lifetime));
  fails = true;
  EXPECT_TRUE(loop->block_on(cache.fetch("b", threads)));
  EXPECT_FALSE(loop->block_on(cache.fetch("a", threads)));
}

}  // namespace
}  // namespace rpc::gss
