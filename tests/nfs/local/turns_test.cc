// Shares and turns at file systems, with ticks that the test gives.
#include <list>

#include "nfs/local/turns/disk_scheduler.h"
#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

using nfs::local::DiskBudget;
using nfs::local::DiskScheduler;
using nfs::local::ExportQueue;
using nfs::local::FileSystemQueue;
using nfs::local::TurnFor;

class Turns : public testing::Test {
 protected:
  static constexpr size_t kMebibyte = 1 << 20;
  enum class State : uint8_t { kWaiting, kRunning, kRefused, kEnded };

  struct Asker {
    uint8_t host = 0;
    State state = State::kWaiting;
    bool part_of_flood = false;
    io::Wakeup may_end;
  };
  using Askers = std::vector<Asker*>;

  void TearDown() override {
    for (Asker& asker : askers) asker.may_end.notify();
    while (unended > 0) settle();
    EXPECT_EQ(disks.running().calls, 0U);
    EXPECT_EQ(disks.running().bytes, 0U);
  }

  ExportQueue& add_export(dev_t device) {
    return *exports.emplace_back(disks.add_export("/e" + std::to_string(exports.size()), device));
  }

  io::Task<> take_turn(Asker& asker, ExportQueue& queue, size_t bytes, TurnFor purpose) {
    io::Host host{};
    host.back() = asker.host;
    nfs::local::Turn turn(queue, host, bytes, purpose);
    const bool granted = co_await turn.take();
    asker.state = granted ? State::kRunning : State::kRefused;
    if (granted) {
      asker.part_of_flood = turn.is_part_of_flood();
      co_await asker.may_end.wait();
      asker.state = State::kEnded;
    }
    --unended;
  }

  Askers ask(ExportQueue& queue, uint8_t host, size_t calls, size_t bytes = 0,
             TurnFor purpose = TurnFor::kDisk) {
    Askers added;
    while (added.size() < calls) {
      Asker& asker = askers.emplace_back();
      asker.host = host;
      added.push_back(&asker);
      ++unended;
      io::spawn(take_turn(asker, queue, bytes, purpose));
    }
    return added;
  }

  static io::Task<> let_the_loop_turn() {
    for (int turn = 0; turn < 3; ++turn) {
      io::Wakeup next;
      next.notify();
      co_await next.wait();
    }
  }
  void settle() { loop->block_on(let_the_loop_turn()); }

  void tick(unsigned ticks = FileSystemQueue::kPatienceTicks + 1) {
    for (unsigned done = 0; done < ticks; ++done) disks.tick();
    settle();
  }

  void end(Asker* asker) {
    asker->may_end.notify();
    settle();
  }

  static size_t count(const Askers& some, State state) {
    return std::count_if(some.begin(), some.end(), [&](Asker* one) { return one->state == state; });
  }

  io::BlockingPool blocking;
  std::unique_ptr<io::Loop> loop = must(io::Loop::create(blocking, io::UseIoUring::kNo));
  DiskScheduler disks{DiskScheduler::Ticks::kFromCaller};
  std::vector<std::shared_ptr<ExportQueue>> exports;
  std::list<Asker> askers;
  size_t unended = 0;
};

TEST_F(Turns, AStuckExportRefusesWhatIsPastItsShareAndIsNamedUntilItAnswers) {
  ExportQueue& stuck = add_export(1);
  const Askers calls = ask(stuck, 1, 100);
  const size_t share = count(calls, State::kRunning);
  EXPECT_LE(share, DiskBudget::kMostClientCalls / 2);
  tick(FileSystemQueue::kPatienceTicks);
  EXPECT_EQ(count(calls, State::kRefused), 0U);
  EXPECT_FALSE(stuck.activity().stuck_for);

  testing::internal::CaptureStderr();
  tick(5);
  EXPECT_EQ(count(calls, State::kRefused), 100 - share);
  EXPECT_EQ(disks.refusals(), 100 - share);
  EXPECT_TRUE(stuck.activity().stuck_for);
  EXPECT_EQ(ask(stuck, 1, 1)[0]->state, State::kRefused);
  EXPECT_EQ(ask(stuck, 2, 1)[0]->state, State::kRunning);
  EXPECT_EQ(ask(add_export(2), 1, 1)[0]->state, State::kRunning);
  end(calls[0]);
  EXPECT_FALSE(stuck.activity().stuck_for);
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_NE(log.find("export /e0 is stuck"), log.npos) << log;
  EXPECT_EQ(log.find("is stuck"), log.rfind("is stuck")) << log;
  EXPECT_NE(log.find("export /e0 answers again"), log.npos) << log;
}

TEST_F(Turns, ASlowDiskRefusesNothing) {
  const Askers calls = ask(add_export(1), 1, 100);
  for (Asker* call : calls) {
    tick(FileSystemQueue::kPatienceTicks - 1);
    ASSERT_EQ(call->state, State::kRunning);
    end(call);
  }
  EXPECT_EQ(disks.refusals(), 0U);
}

TEST_F(Turns, ManyExportsOnOneStuckFileSystemHaveOneShare) {
  for (uint8_t host = 1; host <= 40; ++host) ask(add_export(1), host, 10);
  EXPECT_EQ(disks.running().calls, DiskBudget::kCalls / 3);
  EXPECT_EQ(count(ask(add_export(2), 99, 16), State::kRunning), 16U);
}

TEST_F(Turns, SeveralStuckFileSystemsLeaveThreadsMemoryAndCredits) {
  disks.set_budget({.pool_bytes = 256 * kMebibyte});
  size_t of_one_client = 0;
  for (dev_t device = 1; device <= 4; ++device) {
    ExportQueue& queue = add_export(device);
    of_one_client += count(ask(queue, 1, 64, kMebibyte), State::kRunning);
    for (uint8_t host = 2; host <= 4; ++host) ask(queue, host, 64, kMebibyte);
  }
  EXPECT_LT(of_one_client, DiskBudget::kMostClientCalls);
  EXPECT_EQ(count(ask(add_export(9), 9, 4, kMebibyte), State::kRunning), 4U);
  EXPECT_LT(disks.running().calls, DiskBudget::kCalls);
}

TEST_F(Turns, ASmallPoolLimitsTheBytesThatWaitForOneDisk) {
  disks.set_budget({.pool_bytes = 16 * kMebibyte});
  ExportQueue& queue = add_export(1);
  const Askers first = ask(queue, 1, 12, kMebibyte);
  const Askers second = ask(queue, 2, 12, kMebibyte);
  tick();
  EXPECT_EQ(count(first, State::kRunning), 4U);
  EXPECT_EQ(count(second, State::kRunning), 2U);
  EXPECT_EQ(count(first, State::kWaiting) + count(second, State::kWaiting), 0U);
  EXPECT_EQ(ask(queue, 3, 1)[0]->state, State::kRunning);
}

TEST_F(Turns, ClientsTakeTurnsInAFullExport) {
  ExportQueue& queue = add_export(1);
  const Askers flood = ask(queue, 1, 200);
  ask(queue, 2, 200);
  const Asker* late = ask(queue, 3, 1)[0];
  EXPECT_EQ(late->state, State::kWaiting);
  for (size_t ended = 0; ended < 3; ++ended) end(flood[ended]);
  EXPECT_EQ(late->state, State::kRunning);
}

TEST_F(Turns, ListingsTakeHalfOfTheCoresUnlessTheyWaitForTheDisk) {
  ExportQueue& queue = add_export(1);
  const Askers flood = ask(queue, 1, 100, 0, TurnFor::kListing);
  EXPECT_LE(count(flood, State::kRunning), disks.listings_per_client());
  EXPECT_EQ(ask(queue, 2, 1, 0, TurnFor::kListing)[0]->state, State::kRunning);
  EXPECT_EQ(ask(queue, 1, 1)[0]->state, State::kRunning);
  tick(2);
  EXPECT_GE(count(flood, State::kRunning), 16U);
}

TEST_F(Turns, OnlyListingsWithManyBehindThemCountAsAFlood) {
  ExportQueue& queue = add_export(1);
  const Askers listings = ask(queue, 1, 100, 0, TurnFor::kListing);
  const Askers others = ask(queue, 2, 100);
  for (size_t call = 0; call < 100; ++call) {
    end(listings[call]);
    end(others[call]);
  }
  EXPECT_FALSE(listings[0]->part_of_flood);
  EXPECT_TRUE(listings[50]->part_of_flood);
  EXPECT_FALSE(listings[99]->part_of_flood);
  EXPECT_FALSE(others[50]->part_of_flood);
}

}  // namespace
}  // namespace testing_local
