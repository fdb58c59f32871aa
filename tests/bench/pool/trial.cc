#include "tests/bench/pool/trial.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "rdma/verbs/system.h"

namespace pool_bench {
namespace {

// Rounds are short, so that some of them have the machine to themselves, and long enough to
// include a fair share of the slow paths.
constexpr double kRoundSeconds = 0.005;
constexpr size_t kMostInRound = size_t{1} << 18;
constexpr size_t kRoundUnit = 1024;
constexpr size_t kWarmUpRounds = 8;
// The first round after another allocator's turn finds the processor's caches cold.
constexpr size_t kRoundsInTurn = 5;
constexpr size_t kHandoffBatch = 256;

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class Condition>
void spin_until(Condition condition) {
  constexpr int kSpinsBeforeYielding = 100000;
  for (int spins = 0; !condition(); ++spins) {
    if (spins > kSpinsBeforeYielding) std::this_thread::yield();
  }
}

double memory_status(const char* label) {
  using namespace rdmapool::detail;
  const size_t kibibytes = number_after(read_small_file("/proc/self/status"), label).value_or(0);
  return static_cast<double>(kibibytes) * 1024;
}

double measure_resident(const Entrant& entrant, Workload workload) {
  constexpr size_t kOperations = 200000;
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  const auto contender = entrant.make(workload);
  if (!contender || contender->registered()) return 0;
  Stream stream(workload, 1);
  std::vector<Operation> operations = stream.next(0);
  stream.next(kOperations);
  operations.insert(operations.end(), stream.current().begin(), stream.current().end());
  LiveBytes live(workload);
  live.apply(operations);

  const double before = memory_status("VmRSS:");
  for (const Operation& operation : operations) {
    contender->replace(0, {&operation, 1});
    contender->touch(operation);
  }
  return (memory_status("VmHWM:") - before) / static_cast<double>(live.peak());
}

}  // namespace

Crew::Crew() {
  for (size_t thread = 0; thread < kMostThreads; ++thread) {
    threads_.emplace_back([this, thread] { work(thread); });
  }
}

Crew::~Crew() {
  job_ = nullptr;
  gate_.arrive_and_wait();
}

double Crew::run(size_t threads, const std::function<void(size_t)>& job) {
  job_ = &job;
  active_ = threads;
  arrived_ = 0;
  gate_.arrive_and_wait();
  gate_.arrive_and_wait();
  return *std::max_element(ended_, ended_ + threads) -
         *std::min_element(started_, started_ + threads);
}

void Crew::work(size_t thread) {
  for (gate_.arrive_and_wait(); job_ != nullptr; gate_.arrive_and_wait()) {
    if (thread < active_) {
      ++arrived_;
      spin_until([this] { return arrived_ == active_; });
      started_[thread] = seconds_now();
      (*job_)(thread);
      ended_[thread] = seconds_now();
    }
    gate_.arrive_and_wait();
  }
}

Trial::Trial(std::unique_ptr<Contender> contender, Workload workload, size_t threads)
    : contender_(std::move(contender)), workload_(workload), threads_(threads), live_(workload) {
  const size_t streams = workload == Workload::kHandoff ? 1 : threads;
  for (size_t stream = 0; stream < streams; ++stream) streams_.emplace_back(workload, stream + 1);
}

// The first thread allocates batches into a ring of slots, and the last frees them.
void Trial::hand_off(size_t thread, std::span<const Operation> operations) {
  const size_t ring_slots = slots_of(workload_);
  for (size_t done = 0; done < operations.size(); done += kHandoffBatch) {
    const auto batch = operations.subspan(done, kHandoffBatch);
    if (thread == 0) {
      spin_until([&] { return done - freed_.load(std::memory_order_acquire) < ring_slots; });
      contender_->allocate(batch);
      allocated_.store(done + kHandoffBatch, std::memory_order_release);
    }
    if (thread == threads_ - 1) {
      spin_until([&] { return allocated_.load(std::memory_order_acquire) > done; });
      contender_->free(batch);
      freed_.store(done + kHandoffBatch, std::memory_order_release);
    }
  }
}

double Trial::run(Crew& crew, size_t count) {
  crew.run(streams_.size(), [&](size_t thread) { streams_[thread].next(count); });
  allocated_ = 0;
  freed_ = 0;
  const double seconds = crew.run(threads_, [this](size_t thread) {
    if (workload_ == Workload::kHandoff) return hand_off(thread, streams_[0].current());
    contender_->replace(thread, streams_[thread].current());
  });
  live_.apply(streams_[0].current());
  return seconds;
}

void Trial::warm_up(Crew& crew) {
  run(crew, 0);
  round_operations_ = kRoundUnit;
  double best_seconds_each = 1;
  for (size_t round = 0; round < kWarmUpRounds; ++round) {
    const double seconds = run(crew, round_operations_);
    best_seconds_each =
        std::min(best_seconds_each, seconds / static_cast<double>(round_operations_));
    const auto affordable = static_cast<size_t>(kRoundSeconds / best_seconds_each);
    round_operations_ = std::clamp(affordable / kRoundUnit * kRoundUnit, kRoundUnit, kMostInRound);
  }
  if (const auto registered = contender_->registered()) {
    warm_registrations_ = registered->registrations;
  }
}

void Trial::run_turn(Crew& crew) {
  const size_t operations = round_operations_ * streams_.size();
  for (size_t round = 0; round < kRoundsInTurn; ++round) {
    const double nanoseconds = run(crew, round_operations_) * 1e9;
    timed_operations_ += operations;
    best_nanoseconds_ = std::min(best_nanoseconds_, nanoseconds / static_cast<double>(operations));
  }
}

std::optional<double> Trial::peak_registered_over_live() const {
  const auto registered = contender_->registered();
  if (!registered) return std::nullopt;
  return static_cast<double>(registered->peak_bytes) / static_cast<double>(live_.peak());
}

std::optional<double> Trial::registrations_per_million() const {
  const auto registered = contender_->registered();
  if (!registered) return std::nullopt;
  return static_cast<double>(registered->registrations - warm_registrations_) * 1e6 /
         static_cast<double>(timed_operations_);
}

std::optional<double> peak_resident_over_live(const Entrant& entrant, Workload workload) {
  int ends[2];
  if (pipe(ends) != 0) return std::nullopt;
  double ratio = 0;
  const pid_t child = fork();
  if (child == 0) {
    ratio = measure_resident(entrant, workload);
    _exit(write(ends[1], &ratio, sizeof ratio) == sizeof ratio ? 0 : 1);
  }
  close(ends[1]);
  const bool reported = read(ends[0], &ratio, sizeof ratio) == sizeof ratio;
  close(ends[0]);
  if (child > 0) waitpid(child, nullptr, 0);
  return reported && ratio > 0 ? std::optional(ratio) : std::nullopt;
}

}  // namespace pool_bench
