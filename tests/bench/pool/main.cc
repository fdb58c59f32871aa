// Prints the tables of docs/library/performance.md.
//   pool [--released=FILE]    everything; FILE is the output of a run on the released library
//   pool NAME...              only those allocators and workloads, or `stall` or `gaps`
#include "tests/bench/pool/process.h"
#include "tests/bench/pool/report.h"
#include "tests/bench/pool/resident.h"

namespace pool_bench {
namespace {

using Names = std::vector<std::string_view>;

Lineup lineup_of(Field field) {
  Lineup lineup;
  for (size_t index = 0; index < kEntrantCount; ++index) {
    lineup[index] = entrants()[index].field <= field;
  }
  return lineup;
}

WorkloadFigures measure(const Workload& workload, Lineup lineup) {
  return in_new_process([&] { return run_trials(workload, lineup); });
}

void add_rivals_memory(const Workload& workload, WorkloadFigures& figures) {
  for (size_t index = 0; index < kEntrantCount; ++index) {
    const Entrant& entrant = entrants()[index];
    TrialFigures& trial = figures[index];
    if (entrant.field != Field::kRivals || !trial.mean_nanoseconds || trial.peak_over_live)
      continue;
    trial.peak_over_live =
        in_new_process([&] { return peak_resident_over_live(entrant, workload); });
  }
}

void run_stalls() {
  print_stall_heading();
  for (const StallCase& stall : kStallCases) {
    print_stall(stall, in_new_process([&] { return measure_stall(stall); }));
  }
}

void run_gaps() {
  print_gaps_heading();
  for (const GapCase& gaps : kGapCases) {
    print_gaps(gaps, in_new_process([&] { return measure_gaps(gaps); }));
  }
}

int run_everything(const EarlierMeans& released) {
  Results results;
  for (const Workload& workload : workloads()) {
    WorkloadFigures& figures = results[workload.name] =
        measure(workload, lineup_of(workload.field));
    if (workload.shows_memory) add_rivals_memory(workload, figures);
  }
  print_times(results);
  print_speed_targets(results, released);
  print_other_allocators(results);
  print_memory(results);
  run_stalls();
  run_gaps();
  return 0;
}

int refuse(std::string_view name) {
  std::string text =
      "bench-pool: " + std::string(name) + " is unknown; give --released=FILE alone, or any of\n ";
  for (const Entrant& entrant : entrants()) text.append(" ").append(entrant.name);
  text += "\n ";
  for (const Workload& workload : workloads()) text.append(" ").append(workload.name);
  std::fprintf(stderr, "%s\n  stall gaps\n", text.c_str());
  return 2;
}

int run_named(Names names) {
  const bool stalls = std::erase(names, "stall") != 0;
  const bool gaps = std::erase(names, "gaps") != 0;
  Lineup lineup;
  std::vector<Workload> chosen;
  for (const std::string_view name : names) {
    const auto entrant = std::ranges::find(entrants(), name, &Entrant::name);
    if (entrant != entrants().end()) {
      lineup.set(entrant - entrants().begin());
    } else if (const Workload* workload = find_workload(name)) {
      chosen.push_back(*workload);
    } else {
      return refuse(name);
    }
  }
  if (lineup.any() && chosen.empty()) chosen.assign(workloads().begin(), workloads().end());
  if (lineup.none()) lineup = lineup_of(Field::kRivals);

  if (!chosen.empty()) print_details_heading();
  for (const Workload& workload : chosen) print_details(workload, measure(workload, lineup));
  if (stalls) run_stalls();
  if (gaps) run_gaps();
  return 0;
}

int run(const Names& arguments) {
  constexpr std::string_view kReleased = "--released=";
  if (arguments.empty()) return run_everything({});
  if (arguments.size() > 1 || !arguments[0].starts_with(kReleased)) return run_named(arguments);
  const EarlierMeans released = read_means(std::string(arguments[0].substr(kReleased.size())));
  if (released.empty()) give_up("--released names no file with the output of a whole run");
  return run_everything(released);
}

}  // namespace
}  // namespace pool_bench

int main(int argc, char** argv) { return pool_bench::run({argv + 1, argv + argc}); }
