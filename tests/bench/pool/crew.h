// Threads that last for a whole trial, so that their caches stay warm.
#pragma once

#include <atomic>
#include <barrier>
#include <functional>
#include <thread>
#include <vector>

#include "tests/bench/pool/timing.h"

namespace pool_bench {

template <class Condition>
void spin_until(Condition condition) {
  constexpr int kSpinsBeforeYielding = 20000;
  for (int spins = 0; !condition(); ++spins) {
    if (spins > kSpinsBeforeYielding) std::this_thread::yield();
  }
}

// Gives the calling thread a core to itself, if the process has one for each of `threads`. The
// scheduler may otherwise leave two on one core, where nothing contends and no cache line moves.
void take_own_core(size_t thread, size_t threads);

class Crew {
 public:
  using Job = std::function<void(size_t thread, Clock::time_point start)>;

  explicit Crew(size_t threads);
  ~Crew();

  // Runs the job on every thread. Time starts once all are awake, and ends with the last of them.
  Clock::duration run(const Job& job);

 private:
  void work(size_t thread);

  std::barrier<> gate_;
  const Job* job_ = nullptr;  // Null to stop.
  std::atomic<size_t> awake_{0};
  std::atomic<bool> started_{false};
  Clock::time_point start_;
  std::vector<Clock::time_point> ends_;
  std::vector<std::jthread> threads_;
};

}  // namespace pool_bench
