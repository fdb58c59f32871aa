// What calls and unread replies hold of the heap.
#include <list>
#include <thread>

#include "tests/rpc/probe_program.h"

namespace testing_rpc {
namespace {

class Ledger : public testing::Test {
 protected:
  static constexpr size_t kTotalBytes = 4096;
  static constexpr size_t kShareBytes = 1024;
  static constexpr size_t kUnitBytes = 8;

  rpc::HeapAccount& new_account() { return accounts.emplace_back(ledger, kShareBytes); }

  // Gives how many bytes it got.
  size_t take_all(rpc::HeapAccount& account) {
    const size_t before = held.size();
    while (auto charge = account.try_charge(kUnitBytes)) held.push_back(std::move(charge));
    return (held.size() - before) * kUnitBytes;
  }

  io::Detached wait_for_one(rpc::HeapAccount& account, char name) {
    const rpc::HeapCharge charge = co_await account.charge(kUnitBytes, cancellation);
    order += charge ? name : '-';
  }

  TestServer server;
  rpc::HeapLedger ledger{kTotalBytes};
  std::list<rpc::HeapAccount> accounts;
  std::list<rpc::HeapCharge> held;
  rpc::Cancellation cancellation;
  std::string order;
};

TEST_F(Ledger, AnAddressStopsShortOfItsShareSoThatItsChargesCanGrow) {
  EXPECT_EQ(take_all(new_account()), kShareBytes / 4 * 3);
  EXPECT_TRUE(held.front().resize(kUnitBytes + kShareBytes / 4));
  EXPECT_FALSE(held.back().resize(kUnitBytes + 1));
  EXPECT_EQ(ledger.held_bytes(), kShareBytes);
  held.clear();
  EXPECT_EQ(ledger.held_bytes(), 0);
}

TEST_F(Ledger, ManyGreedyAddressesLeaveRoomAndNoneTakesItPastItsLimit) {
  while (take_all(new_account()) > 0) {
  }
  EXPECT_GT(accounts.size(), 100);
  EXPECT_EQ(ledger.held_bytes(), kTotalBytes);
}

TEST_F(Ledger, AddressesTakeTurnsWhenItIsFull) {
  while (take_all(new_account()) > 0) {
  }
  rpc::HeapAccount& first = new_account();
  rpc::HeapAccount& second = new_account();
  for (int i = 0; i < 4; ++i) wait_for_one(first, 'a');
  for (int i = 0; i < 2; ++i) wait_for_one(second, 'b');
  held.pop_back();
  ASSERT_TRUE(server.run_until([&] { return order.size() == 6; }));
  EXPECT_EQ(order, "ababaa");
}

TEST_F(Ledger, AnAddressThatHoldsMuchGoesOnWhenOthersLetGo) {
  for (int i = 0; i < 4; ++i) take_all(new_account());
  rpc::HeapAccount& late = new_account();
  ASSERT_LT(take_all(late), kShareBytes / 2);
  wait_for_one(late, 'a');
  ASSERT_EQ(order, "");
  for (int i = 0; i < 8; ++i) held.pop_front();
  EXPECT_TRUE(server.run_until([&] { return order == "a"; }));
}

TEST_F(Ledger, CancellationEndsAWaitAndKeepsNothing) {
  rpc::HeapAccount& account = new_account();
  take_all(account);
  wait_for_one(account, 'a');
  wait_for_one(account, 'b');
  held.pop_back();  // The first is granted, and has not yet heard of it.
  cancellation.cancelled = true;
  cancellation.changed.notify_all();
  ASSERT_TRUE(server.run_until([&] { return order == "--"; }));
  EXPECT_EQ(ledger.held_bytes(), held.size() * kUnitBytes);
  EXPECT_FALSE(account.is_waiting());
}

class UnreadReplies : public testing::Test {
 protected:
  void flood(size_t connections, uint32_t calls, size_t reply_bytes) {
    while (connections-- > 0) {
      TestClient& client = deaf.emplace_back(server.address, "127.0.0.2");
      for (uint32_t xid = 1; xid <= calls; ++xid) {
        if (!client.send(probe_call(xid, Probe::kList, reply_bytes).message())) break;
      }
    }
  }

  bool is_held_back() {
    return server.memory->account_of(*io::Address::parse("127.0.0.2"))->is_waiting();
  }
  size_t heap_bytes() { return server.memory->stats().heap_bytes; }

  ProbeServer server;
  std::list<TestClient> deaf;
};

TEST_F(UnreadReplies, StopAtOneShareDelayNobodyElseAndGoWithTheirConnections) {
  flood(5, 200, 64 << 10);
  ASSERT_TRUE(server.run_until([&] { return is_held_back(); }));
  EXPECT_LE(heap_bytes(), rpc::HeapBudget().running_per_client_bytes);
  EXPECT_TRUE(same(TestClient(server.address).exchange(probe_call(1, Probe::kList, 64 << 10)),
                   probe_reply(1, Probe::kList, 64 << 10)));
  deaf.clear();
  EXPECT_TRUE(server.run_until([&] { return heap_bytes() == 0; }));
  EXPECT_EQ(server.endpoint.counters().tcp.stalls.get(), 0);
}

// Answers all its calls at once, each with far more than it was charged for.
class LateAndLarge final : public rpc::Program {
 public:
  rpc::ProgramInfo info() const override { return {kProbeProgram, {3, 3}, "late"}; }
  io::Task<rpc::Status> handle(rpc::Call& call) override {
    ++waiting;
    co_await go.wait();
    const std::span<std::byte> results = call.reply.extend(1 << 20);
    std::memset(results.data(), 0, results.size());
    co_return rpc::Status::kSuccess;
  }

  size_t waiting = 0;
  io::Condition go;
};

TEST(LargeReplies, ThatOutgrowTheShareCloseTheirConnection) {
  LateAndLarge program;
  TestServer server(TestServer::small_pool(), {.stall_timeout = io::kForever});
  server.endpoint.add(program);
  TestClient deaf(server.address);
  for (uint32_t xid = 1; xid <= 64; ++xid) deaf.send(probe_call(xid, Probe::kNull).message());
  ASSERT_TRUE(server.run_until([&] { return program.waiting == 64; }));
  program.go.notify_all();
  EXPECT_TRUE(server.run_until([&] { return server.memory->stats().heap_bytes == 0; }));
  EXPECT_EQ(server.endpoint.counters().tcp.stalls.get(), 1);
}

TEST(CallBudget, NoNumberOfAddressesTakesTheQueuesPart) {
  ProbeServer server(8);
  const auto budget = rpc::MemoryBudget::of(server.pool->settings());
  std::vector<rpc::Reservation> held;
  for (const char* host : {"192.0.2.1", "192.0.2.2", "192.0.2.3"}) {
    const auto account = server.memory->account_of(*io::Address::parse(host));
    const auto kind = held.empty() ? rpc::MemoryKind::kData : rpc::MemoryKind::kRemoteWritable;
    while (auto one = account->try_reserve(1 << 20, kind)) held.push_back(std::move(one));
  }
  ASSERT_EQ(held.size() << 20, budget.call_bytes);
  rpc::Cancellation never;
  EXPECT_TRUE(server.run(server.memory->acquire_queue(budget.queue_bytes, never)));
}

TEST(PoolTimer, TicksNoMoreOftenForMoreWorkers) {
  TestServer server;
  rpc::PoolTimer timer(*server.pool);
  for (int worker = 0; worker < 16; ++worker) std::thread([&] { timer.note_activity(); }).join();
  ASSERT_TRUE(server.run_until([&] { return timer.is_asleep(); }));
  EXPECT_EQ(timer.ticks(), 2);  // One after the work, and one that finds no more.
}

}  // namespace
}  // namespace testing_rpc
