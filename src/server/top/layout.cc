#include "server/top/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "server/report/report.h"
#include "server/top/cells.h"

namespace server::top {
namespace {

using stats::Sample;
using stats::SampleRow;

constexpr size_t kNumbersColumns = 39;
constexpr size_t kColumnsForOrigin = 78;
constexpr size_t kColumnsForBar = 110;
constexpr size_t kAddressColumns = 15;
constexpr size_t kBarColumns = 10;
constexpr double kAlarmingSeconds = 3;

struct ListPanel {
  Panel panel;
  std::string_view heading;
  std::vector<SampleRow> Sample::* rows;
};

constexpr std::array kListPanels{ListPanel{Panel::kClients, "CLIENT", &Sample::clients},
                                 ListPanel{Panel::kExports, "EXPORT", &Sample::exports},
                                 ListPanel{Panel::kUsers, "USER", &Sample::users},
                                 ListPanel{Panel::kFiles, "FILE", &Sample::files}};

double ratio(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::string size_of(uint64_t bytes) { return report::readable_size(static_cast<double>(bytes)); }

std::string mean_time_of(const rpc::Load& load) {
  return load.calls == 0 ? "-" : short_time(ratio(load.total_nanoseconds, load.calls) * 1e-9);
}

std::string user_name_of(const stats::Subject& subject) {
  return !subject.user.empty() ? subject.user : subject.uid ? std::to_string(*subject.uid) : "";
}

// Leaves out what the row's own name says, and the user where it would crowd the client out.
std::string origin_of(const stats::Subject& subject, Panel panel, size_t columns) {
  std::string user = user_name_of(subject);
  if (panel == Panel::kClients) return user;
  const bool names_user = panel != Panel::kUsers && !user.empty() && columns > kAddressColumns &&
                          user.size() + subject.client.size() < columns;
  return names_user ? user + "@" + subject.client : subject.client;
}

// Each gets a line in turn, for as long as it wants one.
std::vector<size_t> divide(size_t lines, const std::vector<size_t>& wanted) {
  std::vector<size_t> given(wanted.size());
  while (lines > 0 && given != wanted) {
    for (size_t i = 0; i < wanted.size() && lines > 0; ++i) {
      if (given[i] == wanted[i]) continue;
      ++given[i];
      --lines;
    }
  }
  return given;
}

class Page {
 public:
  Page(const Sample& sample, const View& view)
      : sample_(sample), view_(view), columns_(std::max(view.columns, kFewestColumns)) {}

  std::vector<Line> lay_out() && {
    add_summary();
    std::vector<size_t> wanted;
    wanted.reserve(kListPanels.size() + 1);
    for (const ListPanel& list : kListPanels) {
      wanted.push_back(shows(list.panel) ? (sample_.*list.rows).size() : 0);
    }
    wanted.push_back(shows(Panel::kCalls) ? sample_.slowest_calls.size() : 0);
    const size_t panels = view_.panel == Panel::kAll ? wanted.size() : 1;
    const size_t lines = view_.lines.value_or(SIZE_MAX);
    // Blank lines come only where they cost no row, or the screen is tall.
    const size_t all = std::accumulate(wanted.begin(), wanted.end(), lines_.size() + 2 * panels);
    is_spaced_ = all <= lines || lines >= 40;
    const size_t fixed = lines_.size() + panels * (is_spaced_ ? 2 : 1);
    const std::vector<size_t> given = divide(lines - std::min(lines, fixed), wanted);
    for (size_t i = 0; i < kListPanels.size(); ++i) {
      if (shows(kListPanels[i].panel)) add_list(kListPanels[i], given[i]);
    }
    if (shows(Panel::kCalls)) add_calls(given.back());
    lines_.resize(std::min(lines_.size(), lines));
    return std::move(lines_);
  }

 private:
  bool shows(Panel panel) const { return view_.panel == Panel::kAll || view_.panel == panel; }
  double rate(uint64_t count) const { return static_cast<double>(count) / sample_.seconds; }
  size_t origin_columns() const {
    return columns_ < kColumnsForBar ? kAddressColumns : std::min<size_t>(columns_ / 5 + 2, 48);
  }
  size_t caller_columns() const {
    return std::clamp<size_t>(columns_ / 3, kAddressColumns,
                              std::max<size_t>(origin_columns(), 24));
  }

  // For ASCII of our own.
  void add_text(const std::string& text, Style style = Style::kPlain) {
    lines_.push_back({text.substr(0, columns_), style});
  }

  void add_heading(std::string text) {
    if (is_spaced_) lines_.emplace_back();
    lines_.push_back({std::move(text), Style::kHeading});
  }

  void add_summary() {
    const rpc::Load& total = sample_.total;
    add_text(fmt::format("nfs-rdma-proxy: up {}, {} connection{}; the last {}, by {}",
                         short_time(sample_.uptime_seconds), sample_.connections,
                         sample_.connections == 1 ? "" : "s", short_time(sample_.seconds),
                         stats::kOrderNames.at(static_cast<size_t>(view_.order))),
             Style::kTitle);
    add_text(fmt::format(
        "Load   {} calls/s, {}/s in, {}/s out, {} errors/s{}", short_count(rate(total.calls)),
        report::readable_size(rate(total.received_bytes)),
        report::readable_size(rate(total.sent_bytes)), short_count(rate(total.errors)),
        total.calls > 0 ? ", mean " + mean_time_of(total) : ""));
    const Sample::Pool& pool = sample_.pool;
    add_text(fmt::format("Pool   [{}] {} used of {}, {} registered",
                         bar(ratio(pool.in_use_bytes, pool.max_size_bytes), kBarColumns),
                         size_of(pool.in_use_bytes), size_of(pool.max_size_bytes),
                         size_of(pool.registered_bytes)));
    if (pool.waits > 0) {
      add_text(fmt::format("       {} calls/s wait for pool memory", short_count(rate(pool.waits))),
               Style::kAlarm);
    }
    if (const Sample::Cache& cache = sample_.cache; cache.size_bytes > 0) {
      const uint64_t reads = cache.hits + cache.misses;
      add_text(fmt::format(
          "Cache  [{}] {} used of {}{}",
          bar(ratio(cache.used_bytes, cache.size_bytes), kBarColumns), size_of(cache.used_bytes),
          size_of(cache.size_bytes),
          reads == 0 ? ""
                     : fmt::format(", {:.0f}% hits, saves {}/s", 100 * ratio(cache.hits, reads),
                                   report::readable_size(rate(cache.saved_bytes)))));
    }
    if (!sample_.stuck_exports.empty()) {
      std::string names = "Stuck ";
      for (const std::string& name : sample_.stuck_exports) names += " " + name;
      lines_.push_back({cell(names, columns_), Style::kAlarm});
    }
  }

  // `numbers` is kNumbersColumns wide.
  std::string row_text(std::string_view name, std::string_view share_bar, std::string_view numbers,
                       std::string_view origin) const {
    const size_t for_bar = columns_ >= kColumnsForBar ? kBarColumns + 1 : 0;
    const size_t for_origin = columns_ >= kColumnsForOrigin ? origin_columns() + 1 : 0;
    std::string text = cell(name, columns_ - kNumbersColumns - for_bar - for_origin);
    if (for_bar > 0) text += " " + cell(share_bar, kBarColumns);
    text += numbers;
    if (for_origin > 0) text += " " + cell(origin, origin_columns());
    return text;
  }

  void add_list(const ListPanel& list, size_t lines) {
    constexpr std::string_view kNumbers = "{:>6}{:>8}{:>6}{:>6}{:>6}{:>7}";
    add_heading(
        row_text(list.heading, "",
                 fmt::format(kNumbers, "SHARE", "CALLS/S", "IN/S", "OUT/S", "ERR/S", "MEAN"),
                 "MOSTLY FROM"));
    std::vector<SampleRow> rows = sample_.*list.rows;
    // The rest gets a line only where it leaves four for others.
    const bool needs_rest = rows.size() > lines && lines > 4;
    stats::keep_busiest(rows, sample_.total, view_.order, needs_rest ? lines - 1 : lines);
    rows.resize(std::min(rows.size(), lines));
    for (const auto& [subject, load, is_rest] : rows) {
      const double share =
          ratio(stats::amount_of(load, view_.order), stats::amount_of(sample_.total, view_.order));
      const std::string numbers =
          fmt::format(kNumbers, fmt::format("{:.0f}%", 100 * share), short_count(rate(load.calls)),
                      short_size(rate(load.received_bytes)), short_size(rate(load.sent_bytes)),
                      short_count(rate(load.errors)), mean_time_of(load));
      const bool has_user_name = list.panel == Panel::kUsers && !subject.user.empty();
      const std::string name =
          has_user_name ? fmt::format("{} ({})", subject.user, subject.name) : subject.name;
      lines_.push_back({row_text(name, bar(share, kBarColumns), numbers,
                                 origin_of(subject, list.panel, origin_columns())),
                        is_rest ? Style::kFaint : Style::kPlain});
    }
  }

  std::string call_text(std::string_view file, std::string_view operation, std::string_view age,
                        std::string_view origin) const {
    constexpr size_t kOperationColumns = 12;
    constexpr size_t kAgeColumns = 7;
    return fmt::format(
        "{} {}{:>{}} {}",
        cell(file, columns_ - kOperationColumns - kAgeColumns - caller_columns() - 2),
        cell(operation, kOperationColumns), age, kAgeColumns, cell(origin, caller_columns()));
  }

  void add_calls(size_t lines) {
    add_heading(call_text(fmt::format("IN FLIGHT: {}", sample_.calls_in_flight), "OPERATION", "AGE",
                          "FROM"));
    for (const stats::SlowCall& call : std::span(sample_.slowest_calls).first(lines)) {
      lines_.push_back({call_text(call.subject.name, call.operation, short_time(call.seconds),
                                  origin_of(call.subject, Panel::kCalls, caller_columns())),
                        call.seconds >= kAlarmingSeconds ? Style::kAlarm : Style::kPlain});
    }
  }

  const Sample& sample_;
  const View& view_;
  const size_t columns_;
  bool is_spaced_ = false;
  std::vector<Line> lines_;
};

}  // namespace

std::vector<Line> lay_out(const Sample& sample, const View& view) {
  return Page(sample, view).lay_out();
}

}  // namespace server::top
