#include "tests/rpc/probe_program.h"

namespace testing_rpc {
namespace {

constexpr size_t kMebibyte = 1 << 20;

class Sharing : public testing::Test {
 protected:
  std::shared_ptr<rpc::ClientAccount> account(const char* host) {
    return server.memory->account_of(*io::Address::parse(host));
  }

  std::vector<rpc::Reservation> take_all(rpc::ClientAccount& from, size_t bytes = kMebibyte) {
    std::vector<rpc::Reservation> reservations;
    while (auto reservation = from.try_reserve(bytes, rpc::MemoryKind::kData)) {
      reservations.push_back(std::move(reservation));
    }
    return reservations;
  }

  // Notes `name` when it gets its buffer, and frees that at once.
  io::Detached wait_for_one(std::shared_ptr<rpc::ClientAccount> from, char name) {
    const rpc::Reservation reservation =
        co_await from->reserve(kMebibyte, rpc::MemoryKind::kData, cancellation);
    order += reservation ? name : '-';
  }

  ProbeServer server{8};
  rpc::Cancellation cancellation;
  std::string order;
};

TEST_F(Sharing, OneAddressCannotTakeEverything) {
  const auto greedy = take_all(*account("192.0.2.1"));
  EXPECT_EQ(greedy.size(), 4);
  EXPECT_TRUE(take_all(*account("192.0.2.1")).empty());
  EXPECT_FALSE(take_all(*account("192.0.2.2")).empty());
}

TEST_F(Sharing, AwkwardSizesCannotTakeEverythingEither) {
  for (const size_t bytes : {kMebibyte + 1, kMebibyte / 2 + 1, kMebibyte / 3 + 1}) {
    const auto greedy = take_all(*account("192.0.2.1"), bytes);
    EXPECT_GE(take_all(*account("192.0.2.2")).size(), 3) << bytes;
  }
}

TEST_F(Sharing, AddressesTakeTurnsHoweverManyCallsEachHas) {
  auto first = take_all(*account("192.0.2.8"));
  const auto second = take_all(*account("192.0.2.9"));
  ASSERT_EQ(first.size() + second.size(), 8);
  for (int i = 0; i < 4; ++i) wait_for_one(account("192.0.2.1"), 'a');
  for (int i = 0; i < 2; ++i) wait_for_one(account("192.0.2.2"), 'b');
  first.pop_back();
  ASSERT_TRUE(server.run_until([&] { return order.size() == 6; }));
  EXPECT_EQ(order, "ababaa");
  EXPECT_EQ(server.memory->stats().waits, 6);
  EXPECT_LE(server.pool->stats().peak_registered_bytes, 8 * kMebibyte);
}

TEST_F(Sharing, CancellationEndsEveryKindOfWait) {
  const auto first = take_all(*account("192.0.2.8"));
  const auto second = take_all(*account("192.0.2.9"));
  wait_for_one(account("192.0.2.8"), 's');  // For its share.
  wait_for_one(account("192.0.2.1"), 'p');  // For the pool.
  wait_for_one(account("192.0.2.1"), 't');  // For its turn.
  cancellation.cancelled = true;
  cancellation.changed.notify_all();
  ASSERT_TRUE(server.run_until([&] { return order.size() == 3; }));
  EXPECT_EQ(order, "---");
}

TEST(MemoryBudget, TheSmallestCapHasRoomForQueuesAndTheLargestCall) {
  for (const size_t region : {size_t{64} << 10, kMebibyte, 3 * kMebibyte, 64 * kMebibyte}) {
    rdmapool::PoolSettings settings;
    settings.region_size = region;
    settings.max_size = rpc::MemoryBudget::smallest_max_size(region);
    const auto budget = rpc::MemoryBudget::of(settings);
    EXPECT_GE(budget.queue_bytes, kMebibyte) << region;
    EXPECT_GT(budget.call_bytes, rpc::kMaxMessageBytes) << region;
    EXPECT_EQ(budget.queue_bytes + budget.call_bytes, settings.max_size) << region;
  }
}

}  // namespace
}  // namespace testing_rpc
