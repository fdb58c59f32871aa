// The memory of an allocator that registers nothing.
#pragma once

#include "tests/bench/pool/contender.h"

namespace pool_bench {

// The growth of the process's peak resident memory, over the peak of live bytes. It needs a new
// process, and a workload on one thread.
double peak_resident_over_live(const Entrant& entrant, const Workload& workload);

}  // namespace pool_bench
