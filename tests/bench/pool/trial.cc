#include "tests/bench/pool/trial.h"

#include <sys/resource.h>

#include <map>

#include "tests/bench/pool/crew.h"

namespace pool_bench {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kShortestRound{40};
// On two cores that is 12 ms of running for each thread, or several of the scheduler's slices.
constexpr milliseconds kRoundForEachThread{6};
constexpr milliseconds kWarmUpTime{80};
constexpr milliseconds kMeanTime{400};
constexpr milliseconds kTailTime{120};
constexpr size_t kLeastMeanRounds = 3;
constexpr size_t kHandoffOperations = 256;

uint64_t preemptions_of_this_thread() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

enum class Pass : uint8_t { kWarmUp, kMean, kTail };

class Trial {
 public:
  Trial(std::unique_ptr<Contender> contender, const Script& script)
      : contender_(std::move(contender)),
        script_(script),
        workers_(script.workload().threads),
        crew_(workers_.size()) {
    crew_.run([this](size_t thread, Clock::time_point /*start*/) {
      workers_[thread].seed = first_seed(thread);
      if (thread == 0) contender_->allocate_long_lived();
      contender_->replace(thread, script_.filling(), nullptr);
    });
  }

  void run_round(Pass pass, Clock::duration length) {
    const uint64_t batches_before = batches();
    handed_ = 0;
    freed_ = 0;
    handing_ended_ = false;
    const Clock::duration elapsed = crew_.run([&](size_t thread, Clock::time_point start) {
      Worker& worker = workers_[thread];
      const uint64_t preemptions_before = preemptions_of_this_thread();
      work(thread, start + length, pass == Pass::kTail ? &worker.latencies : nullptr);
      if (pass == Pass::kMean)
        worker.preemptions += preemptions_of_this_thread() - preemptions_before;
    });
    if (pass == Pass::kWarmUp) counters_when_warm_ = contender_->counters();
    if (pass != Pass::kMean) return;
    counters_when_timed_ = contender_->counters();
    timed_ += elapsed;
    ++timed_rounds_;
    timed_operations_ += (batches() - batches_before) * script_.allocations_in_batch();
  }

  TrialFigures figures() const {
    Latencies latencies;
    uint64_t preemptions = 0;
    std::vector<uint64_t> batches_of_thread;
    for (const Worker& worker : workers_) {
      latencies.add(worker.latencies);
      preemptions += worker.preemptions;
      batches_of_thread.push_back(worker.batches);
    }
    const auto operations = static_cast<double>(timed_operations_);
    TrialFigures figures{
        nanoseconds_in(timed_) / operations, latencies.tail_nanoseconds(),
        static_cast<double>(preemptions) / static_cast<double>(timed_rounds_ * workers_.size())};
    const auto counters = contender_->counters();
    if (!counters) return figures;

    const auto peak_bytes = static_cast<double>(counters->peak_registered_bytes);
    figures.peak_registered_mebibytes = peak_bytes / kMiB;
    figures.peak_over_live =
        peak_bytes / static_cast<double>(peak_live_bytes(script_, batches_of_thread));
    const auto in_million = [&](uint64_t count) {
      return static_cast<double>(count) * 1e6 / operations;
    };
    const PoolCounters& warm = *counters_when_warm_;
    const PoolCounters& timed = *counters_when_timed_;
    figures.registrations = in_million(timed.registrations - warm.registrations);
    if (timed.cache_drains)
      figures.cache_drains = in_million(*timed.cache_drains - *warm.cache_drains);
    return figures;
  }

 private:
  struct alignas(128) Worker {
    uint64_t seed = 0;
    uint64_t batches = 0;
    uint64_t preemptions = 0;
    Latencies latencies;
  };

  uint64_t batches() const {
    uint64_t sum = 0;
    for (const Worker& worker : workers_) sum += worker.batches;
    return sum;
  }

  void work(size_t thread, Clock::time_point deadline, Latencies* latencies) {
    const Pattern pattern = script_.workload().pattern;
    Worker& worker = workers_[thread];
    if (pattern == Pattern::kHandoff && thread == 1) return free_what_is_handed(latencies);
    do {
      const Batch batch = script_.next(worker.seed);
      if (pattern == Pattern::kReplace) contender_->replace(thread, batch, latencies);
      if (pattern == Pattern::kReplay) contender_->replay(batch, latencies);
      if (pattern == Pattern::kHandoff) hand_off(batch, latencies);
      ++worker.batches;
    } while (Clock::now() < deadline);
    if (pattern == Pattern::kHandoff) handing_ended_ = true;
  }

  // A batch goes once round the ring.
  void hand_off(Batch batch, Latencies* latencies) {
    size_t handed = handed_.load(std::memory_order_relaxed);
    for (size_t first = 0; first < batch.count; first += kHandoffOperations) {
      spin_until([&] { return handed - freed_.load(std::memory_order_acquire) < batch.count; });
      contender_->allocate(batch.part(first, kHandoffOperations), latencies);
      handed_.store(handed += kHandoffOperations, std::memory_order_release);
    }
  }

  void free_what_is_handed(Latencies* latencies) {
    const Batch ring = script_.next(workers_[1].seed);
    for (size_t freed = 0;;) {
      const auto has_work = [&] { return handed_.load(std::memory_order_acquire) > freed; };
      spin_until([&] { return has_work() || handing_ended_; });
      if (!has_work()) return;
      contender_->free(ring.part(freed % ring.count, kHandoffOperations), latencies);
      freed_.store(freed += kHandoffOperations, std::memory_order_release);
    }
  }

  std::unique_ptr<Contender> contender_;
  const Script& script_;
  std::vector<Worker> workers_;
  Crew crew_;
  Clock::duration timed_{};
  uint64_t timed_rounds_ = 0;
  uint64_t timed_operations_ = 0;
  std::optional<PoolCounters> counters_when_warm_;
  std::optional<PoolCounters> counters_when_timed_;
  alignas(64) std::atomic<size_t> handed_{0};
  std::atomic<bool> handing_ended_{false};
  alignas(64) std::atomic<size_t> freed_{0};
};

}  // namespace

WorkloadFigures run_trials(const Workload& workload, Lineup lineup) {
  const Script script(workload);
  std::map<size_t, Trial> trials;
  for (size_t index = 0; index < kEntrantCount; ++index) {
    if (!lineup[index]) continue;
    if (auto contender = entrants()[index].make(workload)) {
      trials.try_emplace(index, std::move(contender), script);
    }
  }

  // Allocators take turns, so that a slow spell of the machine falls on all alike.
  const milliseconds length =
      std::max(kShortestRound, kRoundForEachThread * static_cast<int>(workload.threads));
  const auto run_pass = [&](Pass pass, milliseconds time, size_t least_rounds) {
    for (size_t round = 0; round < std::max<size_t>(time / length, least_rounds); ++round) {
      for (auto& [index, trial] : trials) trial.run_round(pass, length);
    }
  };
  run_pass(Pass::kWarmUp, kWarmUpTime, 1);
  run_pass(Pass::kMean, kMeanTime, kLeastMeanRounds);
  run_pass(Pass::kTail, kTailTime, 1);

  WorkloadFigures figures;
  for (const auto& [index, trial] : trials) figures[index] = trial.figures();
  return figures;
}

}  // namespace pool_bench
