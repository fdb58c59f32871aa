// The state thread, and a loop that calls it as a worker would.
#pragma once

#include "nfs/state/state_thread.h"
#include "tests/nfs/state/lock_fixture.h"

namespace testing_locks {

class StateThreadTest : public testing::Test {
 protected:
  using Outcome = nfs::state::LockTable::Outcome;
  static constexpr auto kLongTime = std::chrono::hours(1);
  static constexpr auto kMoment = std::chrono::milliseconds(1);

  void SetUp() override { restart(); }
  void TearDown() override { state_.reset(); }

  void restart() { state_ = std::move(*nfs::state::StateThread::start(settings_, blocking_)); }
  nfs::state::ClientLocks& locks() { return state_->locks(); }

  template <class T>
  T run(io::Task<T> task) {
    return loop_->block_on(std::move(task));
  }

  [[nodiscard]] bool run_until(const std::function<bool()>& condition) {
    const auto deadline = io::Clock::now() + std::chrono::seconds(30);
    while (!condition()) {
      if (io::Clock::now() > deadline) return false;
      run(io::sleep_for(kMoment));
    }
    return true;
  }

  nfs::state::StateSettings settings_{.grace = kLongTime,
                                      .poll_patience = kLongTime,
                                      .offer_patience = kLongTime,
                                      .grace_overtime = kLongTime};
  io::BlockingPool blocking_;
  std::unique_ptr<io::Loop> loop_ = std::move(*io::Loop::create(blocking_, io::UseIoUring::kNo));
  std::unique_ptr<nfs::state::StateThread> state_;
};

}  // namespace testing_locks
