#include <fmt/core.h>

#include "io/log.h"
#include "nfs/numbers.h"
#include "server/stats/snapshot.h"

namespace server::stats {
namespace {

constexpr double kSecondsPerMicrosecond = 1e-6;
constexpr double kSecondsPerNanosecond = 1e-9;

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char letter : io::printable(value)) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
  }
  return text + '"';
}

class Exposition {
 public:
  void family(std::string_view name, std::string_view type, std::string_view help) {
    name_ = fmt::format("nfs_rdma_proxy_{}", name);
    text_ += fmt::format("# HELP {0} {1}.\n# TYPE {0} {2}\n", name_, help, type);
  }

  template <class Number>
  void sample(Number value, std::string_view labels = {}, std::string_view suffix = {}) {
    const std::string braced = labels.empty() ? "" : fmt::format("{{{}}}", labels);
    text_ += fmt::format("{}{}{} {}\n", name_, suffix, braced, value);
  }

  std::string take() { return std::move(text_); }

 private:
  std::string name_;
  std::string text_;
};

void begin_family(Exposition& out, const Figure& figure) {
  const bool counts = figure.kind == Figure::Kind::kCounter;
  out.family(fmt::format("{}_{}{}", figure.group, figure.name, counts ? "_total" : ""),
             counts ? "counter" : "gauge", figure.help);
}

void add_each_upstream(Exposition& out, const std::vector<Upstream>& upstreams) {
  std::vector<std::vector<Figure>> figures;
  figures.reserve(upstreams.size());
  for (const Upstream& upstream : upstreams) figures.push_back(figures_of(upstream));
  for (size_t row = 0; !figures.empty() && row < figures.front().size(); ++row) {
    begin_family(out, figures.front()[row]);
    for (size_t i = 0; i < upstreams.size(); ++i) {
      out.sample(figures[i][row].value, label("upstream", upstreams[i].name));
    }
  }
}

// It shows every `step`th bucket.
void add_histogram(Exposition& out, const Procedure& procedure, const std::string& labels,
                   size_t step = 1) {
  uint64_t calls = 0;
  for (size_t bucket = 0; bucket < procedure.latency.size(); ++bucket) {
    calls += procedure.latency[bucket];
    const bool is_last = bucket + 1 == procedure.latency.size();
    if (!is_last && bucket % step != 0) continue;
    const double bound = static_cast<double>(uint64_t{1} << bucket) * kSecondsPerMicrosecond;
    const std::string limit = is_last ? "+Inf" : fmt::format("{:.7g}", bound);
    out.sample(calls, labels + "," + label("le", limit), "_bucket");
  }
  out.sample(static_cast<double>(procedure.total_nanoseconds) * kSecondsPerNanosecond, labels,
             "_sum");
  out.sample(calls, labels, "_count");
}

// A compound's operations have a metric of their own, so that a sum over calls counts each once.
void add_procedures(Exposition& out, const std::vector<Procedure>& procedures) {
  out.family("call_duration_seconds", "histogram", "Time to serve a call");
  for (const Procedure& one : procedures) {
    if (one.calls == 0 || one.program == nfs::kNfs4OperationsName) continue;
    add_histogram(out, one, label("program", one.program) + "," + label("procedure", one.name));
  }
  out.family("nfs4_operation_duration_seconds", "histogram", "Time to serve an NFSv4 operation");
  for (const Procedure& one : procedures) {
    if (one.calls == 0 || one.program != nfs::kNfs4OperationsName) continue;
    add_histogram(out, one, label("operation", one.name));
  }
}

struct LoadCounter {
  std::string_view name;
  uint64_t rpc::Load::* member;
  std::string_view help;
};

constexpr std::array kLoadCounters{
    LoadCounter{"calls", &rpc::Load::calls, "Calls that have ended"},
    LoadCounter{"errors", &rpc::Load::errors, "Calls that ended with an error"},
    LoadCounter{"received_bytes", &rpc::Load::received_bytes, "Bytes of calls"},
    LoadCounter{"sent_bytes", &rpc::Load::sent_bytes, "Bytes of replies"}};

void add_total_load(Exposition& out, const rpc::Load& total) {
  for (const LoadCounter& counter : kLoadCounters) {
    out.family(fmt::format("load_{}_total", counter.name), "counter", counter.help);
    out.sample(total.*counter.member);
  }
}

void add_load_by(Exposition& out, std::string_view kind, const std::vector<rpc::LoadTotal>& rows) {
  constexpr size_t kBucketStep = 3;  // There may be a thousand rows.
  for (const LoadCounter& counter : kLoadCounters) {
    out.family(fmt::format("{}_load_{}_total", kind, counter.name), "counter", counter.help);
    for (const auto& row : rows) out.sample(row.load.*counter.member, label(kind, row.name));
  }
  out.family(fmt::format("{}_load_duration_seconds", kind), "histogram", "Time to serve a call");
  for (const auto& row : rows) {
    add_histogram(out, timing_of(row), label(kind, row.name), kBucketStep);
  }
}

void add_loads(Exposition& out, const Loads& loads, conf::MetricsLabels labels) {
  using enum conf::MetricsLabels;
  add_total_load(out, loads.total().load);
  add_load_by(out, "upstream", loads.upstreams);
  if (labels == kExports || labels == kAll) add_load_by(out, "export", loads.exports);
  if (labels != kClients && labels != kAll) return;
  // The rate of kGone would show old calls again, as if they were new.
  std::vector<rpc::LoadTotal> clients = loads.clients;
  std::erase_if(clients, [](const auto& row) { return row.name == rpc::LoadTable::kGone; });
  add_load_by(out, "client", clients);
}

}  // namespace

std::string prometheus_text(const Snapshot& snapshot, conf::MetricsLabels labels) {
  Exposition out;
  out.family("build_info", "gauge", "The server's version");
  out.sample(1, label("version", PROJECT_VERSION));
  out.family("uptime_seconds", "gauge", "Time since the server started");
  out.sample(snapshot.uptime_seconds);
  for (const Figure& figure : figures_of(snapshot)) {
    begin_family(out, figure);
    out.sample(figure.value);
  }
  add_each_upstream(out, snapshot.upstreams);
  out.family("listener_up", "gauge", "1 while clients can connect");
  for (const Listener& listener : snapshot.listeners) {
    out.sample(
        listener.listening ? 1 : 0,
        fmt::format("{},{},{}", label("transport", listener.transport),
                    label("service", listener.service), label("address", listener.address.text())));
  }
  out.family("export_stuck_seconds", "gauge", "How long a stuck export has not answered");
  if (snapshot.exports) {
    for (const nfs::local::StuckExport& stuck : snapshot.exports->stuck) {
      out.sample(stuck.seconds, label("export", stuck.name));
    }
  }
  out.family("export_unavailable", "gauge", "1 while an export waits for its directory");
  if (snapshot.exports) {
    for (const nfs::local::UnavailableExport& unavailable : snapshot.exports->unavailable) {
      out.sample(1, label("export", unavailable.name));
    }
  }
  add_procedures(out, procedures_of(snapshot));
  add_loads(out, snapshot.load, labels);
  return out.take();
}

}  // namespace server::stats
