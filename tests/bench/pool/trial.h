// Allocators on one workload, timed in turns.
#pragma once

#include <array>
#include <bitset>

#include "tests/bench/pool/contender.h"

namespace pool_bench {

using Figure = std::optional<double>;

// All are empty for an allocator that did not run, and the last four for one that is not a pool.
struct TrialFigures {
  Figure mean_nanoseconds;
  Figure tail_nanoseconds;
  Figure preemptions;  // Of one thread in one round, on average.
  Figure peak_registered_mebibytes;
  Figure peak_over_live;
  Figure registrations;  // In a million operations of the timed rounds, as are the drains.
  Figure cache_drains;
};

// Both are in the order of entrants().
using Lineup = std::bitset<kEntrantCount>;
using WorkloadFigures = std::array<TrialFigures, kEntrantCount>;

WorkloadFigures run_trials(const Workload& workload, Lineup lineup);

}  // namespace pool_bench
