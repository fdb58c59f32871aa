#include <thread>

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

TEST_F(Sharing, AServiceHoldsOnlyItsShareAndLeavesItsClientsTheRest) {
  const auto share = std::make_shared<rpc::ServiceShare>();
  share->resize(rpc::MemoryBudget::of(server.pool->settings()), 2, 1);
  std::vector<std::vector<rpc::Reservation>> held;
  for (const char* host : {"192.0.2.1", "192.0.2.2", "192.0.2.3"}) {
    held.push_back(take_all(*server.memory->account_of(*io::Address::parse(host), share)));
  }
  EXPECT_LE(share->held_bytes(), share->limit_bytes());
  EXPECT_EQ(server.memory->stats().clients.at(0).held_bytes, held[0].size() * kMebibyte);
  wait_for_one(server.memory->account_of(*io::Address::parse("192.0.2.3"), share), 'a');
  EXPECT_GE(take_all(*account("192.0.2.3")).size(), share->held_bytes() / kMebibyte);
  EXPECT_EQ(order, "");
  held.clear();
  EXPECT_TRUE(server.run_until([&] { return order == "a"; }));
  EXPECT_EQ(share->held_bytes(), 0U);
}

TEST_F(Sharing, OneAddressCannotTakeEverything) {
  const auto greedy = take_all(*account("192.0.2.1"));
  EXPECT_EQ(greedy.size(), 4);
  EXPECT_TRUE(take_all(*account("192.0.2.1")).empty());
  EXPECT_FALSE(take_all(*account("192.0.2.2")).empty());
}

TEST_F(Sharing, AwkwardSizesCannotTakeEverythingEither) {
  for (const size_t bytes : {kMebibyte + 1, kMebibyte / 2 + 1, kMebibyte / 3 + 1}) {
    const auto greedy = take_all(*account("192.0.2.1"), bytes);
    EXPECT_GE(take_all(*account("192.0.2.2")).size(), 2) << bytes;
  }
}

TEST_F(Sharing, AddressesTakeTurnsHoweverManyCallsEachHas) {
  auto first = take_all(*account("192.0.2.8"));
  const auto second = take_all(*account("192.0.2.9"));
  ASSERT_EQ(first.size() + second.size(), 6);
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
  wait_for_one(account("192.0.2.1"), 'p');  // For the calls' budget.
  wait_for_one(account("192.0.2.1"), 't');  // For its turn.
  cancellation.cancelled = true;
  cancellation.changed.notify_all();
  ASSERT_TRUE(server.run_until([&] { return order.size() == 3; }));
  EXPECT_EQ(order, "---");
}

class BlockCache final : public rpc::Evictable {
 public:
  explicit BlockCache(rpc::Memory& memory) : memory_(memory) { memory_.add_cache(*this); }
  ~BlockCache() { memory_.remove_cache(*this); }

  bool evict(size_t /*wanted_bytes*/) override {
    if (blocks.empty()) return false;
    blocks.pop_back();
    return true;
  }

  void fill_pool() {
    while (auto buffer = memory_.pool().allocate(kMebibyte))
      blocks.emplace_back(std::move(*buffer));
  }

  std::vector<rdmapool::Slice> blocks;

 private:
  rpc::Memory& memory_;
};

TEST_F(Sharing, ACacheGivesBackJustEnoughBeforeACallOrAConnectionWaits) {
  BlockCache cache(*server.memory);
  cache.fill_pool();
  ASSERT_EQ(cache.blocks.size(), 8);
  const auto call = account("192.0.2.1")->try_reserve(kMebibyte, rpc::MemoryKind::kData);
  EXPECT_TRUE(call);
  EXPECT_EQ(cache.blocks.size(), 7);
  const auto queue = server.run(server.memory->acquire_queue(4096, cancellation));
  EXPECT_TRUE(queue);
  EXPECT_EQ(cache.blocks.size(), 6);
  EXPECT_EQ(server.memory->stats().waits, 0);
}

TEST_F(Sharing, ACacheCannotKeepABufferThatACallWaitsFor) {
  BlockCache cache(*server.memory);
  auto first = take_all(*account("192.0.2.8"));
  const auto rest = must(server.pool->allocate(4 * kMebibyte));
  wait_for_one(account("192.0.2.1"), 'a');
  ASSERT_EQ(order, "");
  cache.blocks.push_back(first.back().memory());
  first.pop_back();
  EXPECT_TRUE(cache.blocks.empty());
  ASSERT_TRUE(server.run_until([&] { return order == "a"; }));
}

// Asks for the whole of its client's share, and then for more.
class Insatiable final : public rpc::Program {
 public:
  rpc::ProgramInfo info() const override { return {kProbeProgram + 1, {1, 1}, "insatiable"}; }
  io::Task<rpc::Status> handle(rpc::Call& call) override {
    for (int attempt = 0; attempt < 2; ++attempt) {
      const bool reserved = co_await call.reserve(4 * kMebibyte);
      call.reply.u32(reserved ? static_cast<uint32_t>(call.reply_memory().size()) : 0);
    }
    co_return rpc::Status::kSuccess;
  }
};

TEST(Reserving, ACallThatHoldsItsReplysMemoryNeverWaitsForMore) {
  Insatiable program;
  ProbeServer server(8);
  server.endpoint.add(program);
  rpc::XdrWriter call;
  rpc::encode_call(call, 1, {kProbeProgram + 1, 1, 0});
  const auto reply = TestClient(server.address).exchange(call);
  rpc::XdrReader in(reply.value());
  EXPECT_EQ(rpc::decode_reply(in), rpc::Status::kSuccess);
  EXPECT_EQ(in.u32(), 4 * kMebibyte);
  EXPECT_EQ(in.u32(), 0);
  EXPECT_TRUE(in.ok());
  EXPECT_EQ(server.memory->stats().waits, 0);
}

TEST(PoolTimer, ReleasesWhatAnotherThreadLeftAndThenSleeps) {
  rdmapool::PoolSettings settings = TestServer::small_pool(8);
  settings.max_unused = 0;
  settings.trim_delay = std::chrono::milliseconds(1);
  TestServer server;
  const auto pool = must(rdmapool::Pool::create(settings));
  rpc::PoolTimer timer(*pool);
  EXPECT_TRUE(timer.is_asleep());
  std::thread([&] {
    EXPECT_TRUE(pool->allocate(kMebibyte));
    timer.note_activity();
  }).join();
  EXPECT_FALSE(timer.is_asleep());
  EXPECT_GT(pool->stats().registered_bytes, 0);
  ASSERT_TRUE(server.run_until([&] { return timer.is_asleep(); }));
  EXPECT_EQ(pool->stats().registered_bytes, 0);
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
