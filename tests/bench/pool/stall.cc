#include "tests/bench/pool/stall.h"

#include <thread>

#include "tests/bench/pool/crew.h"
#include "tests/bench/pool/process.h"
#include "tests/bench/pool/stub_device.h"
#include "tests/bench/pool/timing.h"
#include "tests/bench/pool/workload.h"

namespace pool_bench {
namespace {

constexpr std::chrono::milliseconds kRegistrationTime{5};
constexpr std::chrono::milliseconds kPauseBetweenRegistrations{1};
constexpr std::chrono::milliseconds kSpellTime{150};
constexpr size_t kSpells = 4;
// Flat out, so many operations would fit between two stalls that no percentile would show them.
constexpr std::chrono::microseconds kPace{10};

class Bystander {
 public:
  Bystander(rdmapool::Pool& pool, const StallCase& stall)
      : pool_(pool),
        script_(*find_workload(stall.workload)),
        alignment_(stall.alignment),
        buffers_(script_.workload().slots) {}

  // Returns how many operations registered a region, and were left out.
  uint64_t run_spell(Latencies& latencies, Clock::duration pace) {
    const uint64_t& registrations = registrations_of_this_thread().count;
    uint64_t left_out = 0;
    for (const auto end = Clock::now() + kSpellTime; Clock::now() < end; ++turn_) {
      if (turn_ == batch_.count) {
        batch_ = script_.next(seed_);
        turn_ = 0;
      }
      rdmapool::Buffer& buffer = buffers_[batch_.slots[turn_]];
      const size_t bytes = batch_.sizes[turn_];
      const uint64_t registrations_before = registrations;
      const Clock::time_point start = Clock::now();
      replace(buffer, bytes);
      const Clock::time_point done = Clock::now();
      if (registrations == registrations_before) {
        latencies.add(done - start);
      } else {
        ++left_out;
      }
      while (Clock::now() < done + pace) {
      }
    }
    return left_out;
  }

 private:
  void replace(rdmapool::Buffer& buffer, size_t bytes) {
    buffer.reset();
    auto next =
        alignment_ == 0 ? pool_.allocate(bytes) : pool_.allocate(bytes, {.alignment = alignment_});
    if (!next) give_up(next.error().message());
    buffer = std::move(*next);
  }

  rdmapool::Pool& pool_;
  const Script script_;
  const size_t alignment_;
  std::vector<rdmapool::Buffer> buffers_;
  uint64_t seed_ = first_seed(0);
  Batch batch_ = script_.filling();
  size_t turn_ = 0;
};

// The pool cannot keep an idle region that is larger than max_unused, so each buffer needs a new
// one, and takes nothing from the other thread.
uint64_t register_slowly(rdmapool::Pool& pool, const std::stop_token& stop) {
  const size_t bytes = pool.settings().max_unused + size_t{12} * kMiB;
  registrations_of_this_thread().delay = kRegistrationTime;
  while (!stop.stop_requested()) {
    if (const auto buffer = pool.allocate(bytes); !buffer) give_up(buffer.error().message());
    std::this_thread::sleep_for(kPauseBetweenRegistrations);
  }
  return registrations_of_this_thread().count;
}

StallFigures run_spells(const StallCase& stall) {
  take_own_core(0, 2);
  const auto pool = make_pool();
  Bystander bystander(*pool, stall);
  Latencies warming;
  bystander.run_spell(warming, {});

  Latencies quiet;
  Latencies disturbed;
  StallFigures figures{};
  for (size_t spell = 0; spell < kSpells; ++spell) {
    figures.own_registrations += bystander.run_spell(quiet, kPace);
    const std::jthread other([&](const std::stop_token& stop) {
      take_own_core(1, 2);
      figures.slow_registrations += register_slowly(*pool, stop);
    });
    figures.own_registrations += bystander.run_spell(disturbed, kPace);
  }
  if (figures.slow_registrations < 2 * kSpells)
    give_up("the other thread did not keep registering");
  figures.quiet = {quiet.tail_nanoseconds(), quiet.longest_nanoseconds()};
  figures.disturbed = {disturbed.tail_nanoseconds(), disturbed.longest_nanoseconds()};
  return figures;
}

}  // namespace

// Not on the first thread, whose cores are those that take_own_core shares out.
StallFigures measure_stall(const StallCase& stall) {
  StallFigures figures{};
  std::thread([&] { figures = run_spells(stall); }).join();
  return figures;
}

}  // namespace pool_bench
