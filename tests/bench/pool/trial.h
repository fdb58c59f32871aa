// One allocator on one workload with a number of threads, measured over many short rounds.
#pragma once

#include <barrier>
#include <functional>
#include <thread>

#include "tests/bench/pool/contender.h"

namespace pool_bench {

// Threads that last for the whole run, so that their caches stay warm.
class Crew {
 public:
  Crew();
  ~Crew();

  // Runs job(thread) on `threads` threads. Returns the seconds from the first start to the last
  // end.
  double run(size_t threads, const std::function<void(size_t)>& job);

 private:
  void work(size_t thread);

  std::barrier<> gate_{kMostThreads + 1};
  const std::function<void(size_t)>* job_ = nullptr;  // Null to stop.
  size_t active_ = 0;
  std::atomic<size_t> arrived_{0};
  double started_[kMostThreads] = {};
  double ended_[kMostThreads] = {};
  std::vector<std::jthread> threads_;
};

class Trial {
 public:
  Trial(std::unique_ptr<Contender> contender, Workload workload, size_t threads);

  void warm_up(Crew& crew);
  void run_turn(Crew& crew);

  // Of the best round: its time over all threads' operations.
  double nanoseconds() const { return best_nanoseconds_; }
  // For a pool, on one thread.
  std::optional<double> peak_registered_over_live() const;
  std::optional<double> registrations_per_million() const;

 private:
  double run(Crew& crew, size_t count);
  void hand_off(size_t thread, std::span<const Operation> operations);

  std::unique_ptr<Contender> contender_;
  Workload workload_;
  size_t threads_;
  std::vector<Stream> streams_;
  LiveBytes live_;
  size_t round_operations_ = 0;
  size_t timed_operations_ = 0;
  uint64_t warm_registrations_ = 0;
  double best_nanoseconds_ = 1e18;
  alignas(64) std::atomic<size_t> allocated_{0};
  alignas(64) std::atomic<size_t> freed_{0};
};

// For an allocator that registers nothing: the growth of a new process's peak resident memory,
// over the peak of live bytes. Call it before starting any thread.
std::optional<double> peak_resident_over_live(const Entrant& entrant, Workload workload);

}  // namespace pool_bench
