// Drives the pool's trimming.
#pragma once

#include <rdmapool/pool.h>

#include <atomic>
#include <functional>

#include "io/watchers.h"

namespace rpc {

// A tick takes back every thread's cache under the pool's lock, so one timer serves all workers.
// It runs while there is work, and until the pool has nothing left to release: an idle server
// never wakes.
//
// Threads: make and destroy it on the loop that is to run it. note_activity() is for any thread.
class PoolTimer {
 public:
  // Each tick starts with `let_go`, which says whether it has freed any buffer.
  explicit PoolTimer(rdmapool::Pool& pool, std::function<bool()> let_go = {})
      : pool_(pool), let_go_(std::move(let_go)) {}
  ~PoolTimer() { loop_.retract(wake_); }

  // All but the first in each interval only read.
  void note_activity() {
    if (state_.load(std::memory_order_relaxed) == State::kActive) return;
    if (state_.exchange(State::kActive) == State::kAsleep) loop_.post(wake_);
  }

  bool is_asleep() const { return state_ == State::kAsleep; }
  uint64_t ticks() const { return ticks_; }  // Only on its loop.

 private:
  enum class State { kAsleep, kQuiet, kActive };  // The last two: since the last tick.

  void start();
  void tick();

  rdmapool::Pool& pool_;
  const std::function<bool()> let_go_;
  io::Loop& loop_ = io::Loop::current();
  std::atomic<State> state_ = State::kAsleep;
  uint64_t ticks_ = 0;
  io::Callback wake_{[this] { start(); }};
  io::Timer timer_{[this] { tick(); }};
};

}  // namespace rpc
