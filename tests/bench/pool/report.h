// The benchmark's figures, as Markdown tables.
#pragma once

#include <map>
#include <string>

#include "tests/bench/pool/gaps.h"
#include "tests/bench/pool/stall.h"
#include "tests/bench/pool/trial.h"

namespace pool_bench {

using Results = std::map<std::string_view, WorkloadFigures>;  // By workload.

// The means of `fit` and of C in an earlier run, by workload.
using EarlierMeans = std::map<std::string, std::array<Figure, 2>, std::less<>>;

// Reads back what print_times printed. Empty if the file has no such table.
EarlierMeans read_means(const std::string& path);

// These need the results of a whole run.
void print_times(const Results& results);
void print_other_allocators(const Results& results);
void print_memory(const Results& results);
void print_speed_targets(const Results& results, const EarlierMeans& released);

// For a run of chosen names.
void print_details_heading();
void print_details(const Workload& workload, const WorkloadFigures& figures);

void print_stall_heading();
void print_stall(const StallCase& stall, const StallFigures& figures);
void print_gaps_heading();
void print_gaps(const GapCase& gaps, const GapFigures& figures);

}  // namespace pool_bench
