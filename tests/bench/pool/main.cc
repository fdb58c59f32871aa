// Prints the tables of docs/pool-performance.md.
//   bench-pool [ALLOCATOR or WORKLOAD ...]    with names, runs only those, as for a profile
#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <tuple>

#include "tests/bench/pool/trial.h"

namespace pool_bench {
namespace {

constexpr size_t kTurns = 10;
constexpr Workload kFootprintWorkloads[] = {Workload::kMixed, Workload::kMany};
constexpr Workload kTargetWorkloads[] = {Workload::kFixed, Workload::kMixed, Workload::kMany};

using Figure = std::optional<double>;
using Names = std::vector<std::string_view>;

struct Figures {
  Figure nanoseconds[kMostThreads];
  Figure footprint;
  Figure registrations;  // The more of one thread's and two's.
};
using Results = std::map<std::pair<std::string_view, Workload>, Figures>;

bool is_chosen(const Names& chosen, std::string_view name) {
  return chosen.empty() || std::find(chosen.begin(), chosen.end(), name) != chosen.end();
}

// Allocators take turns, so that a slow spell of the machine falls on all allocators alike.
void measure(Workload workload, const std::vector<Entrant>& field, Crew& crew, Results& results) {
  std::vector<std::tuple<std::string_view, size_t, std::unique_ptr<Trial>>> trials;
  for (const Entrant& entrant : field) {
    for (size_t threads = 1; threads <= kMostThreads; ++threads) {
      if (auto contender = entrant.make(workload)) {
        trials.emplace_back(entrant.name, threads,
                            std::make_unique<Trial>(std::move(contender), workload, threads));
      }
    }
  }
  for (const auto& [name, threads, trial] : trials) trial->warm_up(crew);
  for (size_t turn = 0; turn < kTurns; ++turn) {
    for (const auto& [name, threads, trial] : trials) trial->run_turn(crew);
  }
  for (const auto& [name, threads, trial] : trials) {
    Figures& figures = results[{name, workload}];
    figures.nanoseconds[threads - 1] = trial->nanoseconds();
    figures.registrations = std::max(figures.registrations, trial->registrations_per_million());
    if (threads == 1 && !figures.footprint) figures.footprint = trial->peak_registered_over_live();
  }
}

void print_cell(Figure figure, int decimals) {
  if (figure) {
    std::printf(" %.*f |", decimals, *figure);
  } else {
    std::printf(" - |");
  }
}

void print_times(const std::vector<Entrant>& field, Results& results) {
  std::printf("Nanoseconds for one operation, on one thread and on two:\n\n| |");
  for (const Workload workload : kWorkloads) std::printf(" `%s` | x2 |", name_of(workload));
  std::printf("\n|---|--:|--:|--:|--:|--:|--:|--:|--:|\n");
  for (const Entrant& entrant : field) {
    std::printf("| %s |", entrant.name);
    for (const Workload workload : kWorkloads) {
      for (const Figure time : results[{entrant.name, workload}].nanoseconds) {
        print_cell(time, time < 100 ? 1 : 0);
      }
    }
    std::printf("\n");
  }
}

void print_footprints(const std::vector<Entrant>& field, Results& results) {
  std::printf(
      "\nPeak memory over peak live bytes, and registrations in a million operations:\n\n"
      "| | Memory, `mixed` | Memory, `many` | Registrations, `mixed` |\n|---|--:|--:|--:|\n");
  for (const Entrant& entrant : field) {
    std::printf("| %s |", entrant.name);
    for (const Workload workload : kFootprintWorkloads) {
      print_cell(results[{entrant.name, workload}].footprint, 2);
    }
    print_cell(results[{entrant.name, Workload::kMixed}].registrations, 1);
    std::printf("\n");
  }
}

enum class Bound : uint8_t { kAtLeast, kAtMost, kUnder };

void print_target(const char* what, Workload workload, Figure figure, Bound bound, double target) {
  if (!figure) return;
  const char* const words[] = {"at least", "at most", "under"};
  const bool met[] = {*figure >= target, *figure <= target, *figure < target};
  const auto index = static_cast<size_t>(bound);
  std::printf("| %s, `%s` | %s %g | %.2f | %s |\n", what, name_of(workload), words[index], target,
              *figure, met[index] ? "met" : "**missed**");
}

Figure ratio(Figure a, Figure b) { return a && b ? Figure(*a / *b) : std::nullopt; }

void print_targets(Results& results) {
  const auto time = [&results](std::string_view name, Workload workload, size_t threads = 1) {
    return results[{name, workload}].nanoseconds[threads - 1];
  };
  std::printf("\n| Ratio | Target | Measured | |\n|---|---|--:|---|\n");
  for (const Workload w : kTargetWorkloads) {
    print_target("Speed of `fit` over mimalloc's", w, ratio(time("mimalloc", w), time("fit", w)),
                 Bound::kAtLeast, w == Workload::kMany ? 1.3 : 2);
  }
  for (const Workload w : kTargetWorkloads) {
    print_target("The same from C", w, ratio(time("mimalloc", w), time("fit, from C", w)),
                 Bound::kAtLeast, 1);
  }
  for (const Workload w : kTargetWorkloads) {
    print_target("Two threads' throughput over one's", w, ratio(time("fit", w), time("fit", w, 2)),
                 Bound::kAtLeast, 1.6);
  }
  print_target("Peak registered over peak live", Workload::kMixed,
               results[{"fit", Workload::kMixed}].footprint, Bound::kAtMost, 1.5);
  for (const Workload w : kWorkloads) {
    print_target("Registrations in a million operations", w, results[{"fit", w}].registrations,
                 Bound::kUnder, 10);
  }
  print_target("Time of `buddy` over `ucs_mpool`'s", Workload::kFixed,
               ratio(time("buddy", Workload::kFixed), time("ucs_mpool", Workload::kFixed)),
               Bound::kAtMost, 1.5);
  std::printf(
      "\nThe target of 1.6 is for the three design workloads. Freeing on another thread does not\n"
      "scale so, because every buffer then passes through the depot, under the pool's lock: see\n"
      "`handoff` on two threads.\n");
}

int run(const Names& arguments) {
  Names workloads;
  std::vector<Entrant> field;
  for (const Workload workload : kWorkloads) {
    if (!arguments.empty() && is_chosen(arguments, name_of(workload))) {
      workloads.emplace_back(name_of(workload));
    }
  }
  const bool whole_field = arguments.size() == workloads.size();
  for (const Entrant& entrant : entrants()) {
    if (whole_field || is_chosen(arguments, entrant.name)) field.push_back(entrant);
  }
  if (!whole_field && field.size() + workloads.size() != arguments.size()) {
    std::fprintf(stderr, "bench-pool: give names of the tables' rows and columns, or none\n");
    return 2;
  }

  Results results;
  for (const Workload workload : kFootprintWorkloads) {
    if (!is_chosen(workloads, name_of(workload))) continue;
    for (const Entrant& entrant : field) {
      results[{entrant.name, workload}].footprint = peak_resident_over_live(entrant, workload);
    }
  }
  Crew crew;
  for (const Workload workload : kWorkloads) {
    if (is_chosen(workloads, name_of(workload))) measure(workload, field, crew, results);
  }
  print_times(field, results);
  print_footprints(field, results);
  print_targets(results);
  return 0;
}

}  // namespace
}  // namespace pool_bench

int main(int argc, char** argv) { return pool_bench::run({argv + 1, argv + argc}); }
