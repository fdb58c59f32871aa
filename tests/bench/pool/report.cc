#include "tests/bench/pool/report.h"

#include <cstdio>
#include <fstream>
#include <sstream>

namespace pool_bench {
namespace {

// The first four of entrants().
constexpr size_t kFit = 0;
constexpr size_t kFromC = 1;
constexpr size_t kMimalloc = 2;
constexpr size_t kJemalloc = 3;

constexpr double kLeadTarget[] = {2, 1.5};  // For kFit and kFromC.
constexpr double kMemoryTarget = 1.3;
constexpr double kSlowdownTarget = 2;

using Cells = std::vector<std::string>;

std::string decimal(Figure figure, int places) {
  if (!figure) return "-";
  char text[32];
  std::snprintf(text, sizeof text, "%.*f", places, *figure);
  return text;
}

std::string mean_text(Figure figure) { return decimal(figure, figure < 100 ? 1 : 0); }
std::string code(std::string_view name) { return "`" + std::string(name) + "`"; }

std::string judged(Figure figure, bool met) {
  return figure ? decimal(figure, 2) + (met ? " met" : " **missed**") : "-";
}

Figure ratio(Figure a, Figure b) { return a && b ? Figure(*a / *b) : std::nullopt; }

void print_row(const Cells& cells) {
  for (const std::string& cell : cells) std::printf("| %s ", cell.c_str());
  std::puts("|");
}

void print_heading(const char* caption, const Cells& titles) {
  std::printf("\n%s\n\n", caption);
  print_row(titles);
  std::printf("|---|");
  for (size_t column = 1; column < titles.size(); ++column) std::printf("--:|");
  std::puts("");
}

}  // namespace

EarlierMeans read_means(const std::string& path) {
  EarlierMeans means;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line) && (means.empty() || !line.empty());) {
    if (!line.starts_with("| `")) continue;
    std::ranges::replace_if(line, [](char c) { return c == '|' || c == '`'; }, ' ');
    std::istringstream cells(line);
    std::string name;
    cells >> name;
    for (Figure& mean : means[name]) {
      std::string cell;
      cells >> cell;
      if (double value = 0; std::istringstream(cell) >> value) mean = value;
    }
  }
  return means;
}

void print_times(const Results& results) {
  print_heading(
      "Nanoseconds for one operation: the mean, and then the 99.9th percentile.",
      {"", "fit", "C", "mimalloc", "jemalloc", "99.9%: fit", "C", "mimalloc", "jemalloc"});
  for (const Workload& workload : workloads()) {
    const auto rivals = std::span(results.at(workload.name)).first(kJemalloc + 1);
    Cells row{code(workload.name)};
    for (const TrialFigures& trial : rivals) row.push_back(mean_text(trial.mean_nanoseconds));
    for (const TrialFigures& trial : rivals) row.push_back(decimal(trial.tail_nanoseconds, 0));
    print_row(row);
  }
}

void print_other_allocators(const Results& results) {
  Cells titles{""};
  for (const Workload& workload : workloads()) {
    if (workload.field == Field::kEveryone) titles.push_back(code(workload.name));
  }
  print_heading("The other allocators, in nanoseconds: the mean (and the 99.9th percentile).",
                titles);
  for (size_t index = kJemalloc + 1; index < kEntrantCount; ++index) {
    Cells row{std::string(entrants()[index].name)};
    for (const Workload& workload : workloads()) {
      if (workload.field != Field::kEveryone) continue;
      const TrialFigures& trial = results.at(workload.name)[index];
      row.push_back(mean_text(trial.mean_nanoseconds));
      if (trial.tail_nanoseconds) row.back() += " (" + decimal(trial.tail_nanoseconds, 0) + ")";
    }
    print_row(row);
  }
}

void print_memory(const Results& results) {
  Cells titles{""};
  for (const Entrant& entrant : entrants()) {
    if (entrant.field <= Field::kStrategies) titles.emplace_back(entrant.name);
  }
  print_heading("Peak memory over peak live bytes. The target for `fit` is at most 1.3.", titles);
  for (const Workload& workload : workloads()) {
    if (!workload.shows_memory) continue;
    Cells row{code(workload.name)};
    for (size_t index = 0; index < kEntrantCount; ++index) {
      if (entrants()[index].field > Field::kStrategies) continue;
      const Figure peak = results.at(workload.name)[index].peak_over_live;
      const bool has_target = index == kFit && workload.has_memory_target;
      row.push_back(has_target ? judged(peak, peak <= kMemoryTarget) : decimal(peak, 2));
    }
    print_row(row);
  }
}

void print_speed_targets(const Results& results, const EarlierMeans& released) {
  Cells titles{"", "Target", "fit", "C"};
  if (!released.empty()) titles.insert(titles.end(), {"fit over released", "C over released"});
  print_heading("Speed over that of the better of mimalloc and jemalloc, by the mean.", titles);
  for (const Workload& workload : workloads()) {
    const WorkloadFigures& trials = results.at(workload.name);
    const Figure better =
        std::min(trials[kMimalloc].mean_nanoseconds, trials[kJemalloc].mean_nanoseconds);
    Cells row{code(workload.name), workload.must_lead ? decimal(kLeadTarget[kFit], 0) + "; C " +
                                                            decimal(kLeadTarget[kFromC], 1)
                                                      : "1"};
    for (const size_t index : {kFit, kFromC}) {
      const Figure speed = ratio(better, trials[index].mean_nanoseconds);
      row.push_back(judged(speed, speed >= (workload.must_lead ? kLeadTarget[index] : 1)));
    }
    if (!released.empty()) {
      const auto earlier = released.find(workload.name);
      for (const size_t index : {kFit, kFromC}) {
        const Figure before = earlier == released.end() ? std::nullopt : earlier->second[index];
        const Figure speed = ratio(before, trials[index].mean_nanoseconds);
        row.push_back(judged(speed, speed >= 1));
      }
    }
    print_row(row);
  }
}

void print_details_heading() {
  print_heading("Times are in nanoseconds. Registrations and drains are in a million operations.",
                {"", "Mean", "99.9%", "Peak MiB", "Over live", "Registrations", "Cache drains",
                 "Preemptions"});
}

void print_details(const Workload& workload, const WorkloadFigures& figures) {
  for (size_t index = 0; index < kEntrantCount; ++index) {
    const TrialFigures& trial = figures[index];
    if (!trial.mean_nanoseconds) continue;
    print_row({std::string(entrants()[index].name) + ", " + code(workload.name),
               mean_text(trial.mean_nanoseconds), decimal(trial.tail_nanoseconds, 0),
               decimal(trial.peak_registered_mebibytes, 0), decimal(trial.peak_over_live, 2),
               decimal(trial.registrations, 2), decimal(trial.cache_drains, 2),
               decimal(trial.preemptions, 1)});
  }
}

void print_stall_heading() {
  print_heading(
      "One thread's operations, in nanoseconds, in a quiet pool and while another thread "
      "registers\n"
      "for 5 ms at a time. The target for the ratio of the percentiles is at most 2.",
      {"", "Quiet: 99.9%", "Longest", "Disturbed: 99.9%", "Longest", "Slow registrations",
       "Left out", "Ratio"});
}

void print_stall(const StallCase& stall, const StallFigures& figures) {
  const double slowdown = figures.disturbed.tail_nanoseconds / figures.quiet.tail_nanoseconds;
  print_row({stall.description, decimal(figures.quiet.tail_nanoseconds, 0),
             decimal(figures.quiet.longest_nanoseconds, 0),
             decimal(figures.disturbed.tail_nanoseconds, 0),
             decimal(figures.disturbed.longest_nanoseconds, 0),
             std::to_string(figures.slow_registrations), std::to_string(figures.own_registrations),
             judged(slowdown, slowdown <= kSlowdownTarget)});
}

void print_gaps_heading() {
  print_heading(
      "Mean nanoseconds for an allocation that is kept, among 10,000 gaps that cannot hold it. "
      "The\n"
      "target for the ratio is at most 2.",
      {"", "Clean pool", "Among gaps", "Ratio"});
}

void print_gaps(const GapCase& gaps, const GapFigures& figures) {
  const double slowdown = figures.among_gaps_nanoseconds / figures.clean_nanoseconds;
  print_row({gaps.description, mean_text(figures.clean_nanoseconds),
             mean_text(figures.among_gaps_nanoseconds),
             judged(slowdown, slowdown <= kSlowdownTarget)});
}

}  // namespace pool_bench
