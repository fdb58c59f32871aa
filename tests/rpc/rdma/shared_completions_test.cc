// The completion queue that a worker's connections share, and how it is polled.
#include "io/log.h"
#include "tests/rpc/rdma/fake_fabric.h"

namespace testing_rpc {
namespace {

struct Crowd {
  explicit Crowd(const Card& card, const rpc::rdma::Settings& wanted = {})
      : settings(wanted), fabric(server, wanted, card) {
    io::set_log_level(io::LogLevel::kError);
  }

  void add(size_t count) {
    while (count-- > 0) ASSERT_TRUE(clients.emplace_back(server, fabric).peer().is_connected());
  }

  void expect_all_served() {
    for (RdmaClient& client : clients) client.send(client.prepare(7, Probe::kGet, 600));
    for (RdmaClient& client : clients) {
      const auto reply = client.receive();
      ASSERT_TRUE(reply && same(RdmaClient::assemble(*reply), probe_reply(7, Probe::kGet, 600)));
    }
  }

  bool settles_to(uint64_t connections) {
    return server.run_until(
        [&] { return server.endpoint.counters().rdma.connections.get() == connections; });
  }

  size_t queue_count() {
    size_t count = 0;
    for ([[maybe_unused]] const FakeCompletions& queue : fabric.completion_queues) ++count;
    return count;
  }

  const rpc::rdma::Settings settings;
  ProbeServer server{256};
  FakeFabric fabric;
  std::list<RdmaClient> clients;
};

TEST(SharedCompletions, ServeAWorkersConnectionsExceptOnCardsThatCannotShare) {
  for (const Card& card : kCards) {
    if (card.name.starts_with("hostile")) continue;
    Crowd crowd(card);
    crowd.add(8);
    crowd.expect_all_served();
    EXPECT_EQ(crowd.queue_count(), card.has(kCannotShareCompletions) ? 8 : 1) << card.name;
    crowd.clients.clear();
    ASSERT_TRUE(crowd.settles_to(0));
    EXPECT_EQ(crowd.queue_count(), 0) << card.name;
  }
}

// The fake checks every queue against all that its queue pairs could complete.
TEST(SharedCompletions, HaveRoomForAnyNumberOfConnectionsWithinWhatCheckStates) {
  for (const bool shares_receives : {false, true}) {
    for (const uint32_t most_entries : {1500U, 4194303U}) {
      Card card = kMlx5;
      card.completions = most_entries;
      Crowd crowd(card, {.shared_receive_queue = shares_receives});
      const size_t spare =
          crowd.settings.spare_completion_bytes(rdmapool::memory_limits().lockable_bytes);
      std::mt19937 random(most_entries);
      for (size_t most = 1; most <= 100; ++most) {
        if (most % 4 == 0) {
          const auto leaving = static_cast<ptrdiff_t>(random() % crowd.clients.size());
          crowd.clients.erase(std::next(crowd.clients.begin(), leaving));
          ASSERT_TRUE(crowd.settles_to(crowd.clients.size()));
        }
        crowd.add(most - crowd.clients.size());
        if (most_entries == 1500) continue;  // Figures are for mlx5's own limit.
        ASSERT_LE(crowd.fabric.locked_queue_bytes,
                  spare + most * crowd.settings.device_queue_bytes());
      }
      EXPECT_GT(crowd.queue_count(), 1);
      crowd.expect_all_served();
    }
  }
}

TEST(SharedCompletions, AreUsedAgainWhenConnectionsComeAndGo) {
  Crowd crowd(kMlx5);
  crowd.add(1);
  for (int i = 0; i < 100; ++i) {
    crowd.add(1);
    ASSERT_EQ(crowd.queue_count(), 1);
    crowd.clients.pop_back();
    ASSERT_TRUE(crowd.settles_to(1));
  }
}

TEST(SharedCompletions, OfADestroyedQueuePairDoNotReachTheNextOneWithItsNumber) {
  Crowd crowd(card_named("siw"));
  crowd.add(1);
  RdmaClient& leaving = crowd.clients.emplace_back(crowd.server, crowd.fabric);
  crowd.fabric.paused = true;
  leaving.send(leaving.prepare(1, Probe::kGet, 9000, {.data_chunk = true}));
  ASSERT_TRUE(crowd.server.run_until(
      [&] { return crowd.server.endpoint.counters().write_chunks.get() == 1; }));

  // Its flushed requests stay in the queue, and the worker has not heard that it is released.
  FakeCompletions& queue = crowd.fabric.completion_queues.front();
  queue.withholds_events = true;
  crowd.fabric.after_release.lasts = true;
  crowd.fabric.disconnect_unnoticed();
  ASSERT_TRUE(crowd.server.run_until([&] { return crowd.fabric.after_release.sleepers == 1; }));
  crowd.fabric.paused = false;
  crowd.clients.pop_back();
  crowd.add(1);
  queue.withholds_events = false;
  queue.notify();
  crowd.expect_all_served();
  crowd.fabric.after_release.end();
  ASSERT_TRUE(crowd.settles_to(2));
  crowd.expect_all_served();
}

TEST(SharedCompletions, ACallThatArrivesBeforeAcceptReturnsIsServedAfterIt) {
  Crowd crowd(kMlx5);
  crowd.add(1);
  crowd.expect_all_served();
  crowd.fabric.after_accept.lasts = true;
  RdmaClient early(crowd.server, crowd.fabric);
  early.send(early.prepare(1, Probe::kCount, 0));
  for (int i = 0; i < 5; ++i) crowd.expect_all_served();
  EXPECT_EQ(crowd.server.program.counted, 0);
  crowd.fabric.after_accept.end();
  EXPECT_TRUE(early.receive());
}

TEST(SharedCompletions, AFloodDoesNotKeepAnotherConnectionWaiting) {
  Crowd crowd(kMlx5);
  crowd.add(2);
  constexpr uint64_t kFlood = 20000;
  for (uint64_t i = 0; i < kFlood; ++i) crowd.clients.front().peer().send(Data(4));
  const auto& discarded = crowd.server.endpoint.counters().rdma.protocol_errors;
  ASSERT_TRUE(crowd.server.run_until([&] { return discarded.get() > 0; }));
  EXPECT_TRUE(crowd.clients.back().round_trip(1, Probe::kGet, 9000, {.data_chunk = true}));
  EXPECT_LT(discarded.get(), kFlood / 10);
}

TEST(SharedCompletions, AFailedQueueEndsItsConnectionsAndGetsNoNewOnes) {
  Crowd crowd(card_named("e810_roce"));
  crowd.add(3);
  crowd.fabric.in_release.lasts = true;
  crowd.fabric.completion_queues.front().is_broken = true;
  crowd.clients.front().send(crowd.clients.front().prepare(1, Probe::kNull, 0));
  ASSERT_TRUE(crowd.server.run_until([&] { return crowd.fabric.in_release.sleepers == 3; }));
  RdmaClient next(crowd.server, crowd.fabric);
  EXPECT_TRUE(next.round_trip(1, Probe::kNull, 0));
  crowd.fabric.in_release.end();
  EXPECT_TRUE(crowd.settles_to(1));
}

TEST(BusyPoll, IsOffByDefaultAndEndsWhenItsTimeIsUp) {
  for (const auto time : {rpc::rdma::Settings().busy_poll, std::chrono::microseconds(2000)}) {
    Crowd crowd(kMlx5, {.busy_poll = time});
    crowd.add(1);
    crowd.expect_all_served();
    const FakeCompletions& queue = crowd.fabric.completion_queues.front();
    ASSERT_TRUE(crowd.server.run_until(
        [&] { return queue.is_armed && crowd.server.memory->stats().heap_bytes == 0; }));
    crowd.server.run(io::sleep_for(std::chrono::milliseconds(5)));
    const size_t polls = queue.polls;
    crowd.server.run(io::sleep_for(std::chrono::milliseconds(5)));
    EXPECT_LE(queue.polls, polls + 1);
  }
}

TEST(BusyPoll, FindsCallsWithNoEvent) {
  Crowd crowd(kMlx5, {.busy_poll = std::chrono::hours(1)});
  crowd.add(1);
  crowd.expect_all_served();
  FakeCompletions& queue = crowd.fabric.completion_queues.front();
  queue.withholds_events = true;
  for (int i = 0; i < 20; ++i) crowd.expect_all_served();
  EXPECT_FALSE(queue.is_armed);
}

}  // namespace
}  // namespace testing_rpc
