#include <algorithm>
#include <map>

#include "server/report/json.h"
#include "server/report/report.h"
#include "server/stats/sample.h"

namespace server::report {
namespace {

constexpr size_t kRegionsPerRow = 64;
constexpr size_t kMostRegionRows = 8;
constexpr size_t kMostClients = 20;

// A server of another version may lack a member, which then reads as null.
const Json& member(const Json& object, std::string_view name) {
  static const Json missing;
  const auto found = object.find(name);
  return found == object.end() ? missing : *found;
}

double number(const Json& object, std::string_view name) {
  const Json& value = member(object, name);
  return value.is_number() ? value.get<double>() : 0;
}

std::string text_of(const Json& value) {
  return value.is_string() ? io::printable(value.get_ref<const std::string&>()) : "";
}

std::string count(const Json& object, std::string_view name) {
  return fmt::format("{:.0f}", number(object, name));
}

std::string size(const Json& object, std::string_view name) {
  return readable_size(number(object, name));
}

std::string readable_time(double seconds) {
  constexpr double kMinute = 60;
  constexpr double kHour = 60 * kMinute;
  constexpr double kDay = 24 * kHour;
  if (seconds < 1e-3) return fmt::format("{:.0f} us", seconds * 1e6);
  if (seconds < 1) return fmt::format("{:.1f} ms", seconds * 1e3);
  if (seconds < 2 * kMinute) return fmt::format("{:.1f} s", seconds);
  if (seconds < 2 * kHour) return fmt::format("{:.0f} min", seconds / kMinute);
  if (seconds < 2 * kDay) return fmt::format("{:.1f} h", seconds / kHour);
  return fmt::format("{:.1f} days", seconds / kDay);
}

char region_mark(double in_use_bytes, double size_bytes) {
  if (in_use_bytes <= 0) return '.';
  if (in_use_bytes >= size_bytes) return '#';
  return static_cast<char>('0' + static_cast<int>(10 * in_use_bytes / size_bytes));
}

rpc::Load load_between(const Json& before, const Json& now) {
  const auto growth = [&](std::string_view name) {
    return static_cast<uint64_t>(std::max(0.0, number(now, name) - number(before, name)));
  };
  return {growth("calls"), growth("errors"), growth("received_bytes"), growth("sent_bytes"),
          growth("total_nanoseconds")};
}

class Table {
 public:
  Table(const Json& now, const Json& before)
      : now_(now),
        before_(before),
        seconds_(std::max(1e-3, number(member(now, "server"), "uptime_seconds") -
                                    number(member(before, "server"), "uptime_seconds"))) {}

  std::string render() && {
    add_heading();
    add_stuck_exports();
    add_unavailable_exports();
    add_pool();
    add_regions();
    add_listeners();
    add_transports();
    add_services();
    add_upstreams();
    add_clients();
    add_load("LOAD BY EXPORT", "exports");
    add_load("LOAD BY UPSTREAM", "upstreams");
    add_load("LOAD BY CLIENT", "clients");
    add_procedures();
    for (const Json& advice : member(now_, "advice")) line("\nAdvice: {}", text_of(advice));
    return std::move(text_);
  }

 private:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += fmt::vformat(format, fmt::make_format_args(arguments...));
    text_.erase(text_.find_last_not_of(' ') + 1);
    text_ += '\n';
  }

  double rate(std::string_view group, std::string_view name) const {
    return (number(member(now_, group), name) - number(member(before_, group), name)) / seconds_;
  }

  void add_heading() {
    const Json& server = member(now_, "server");
    line("nfs-rdma-proxy {}, process {}, {} workers, up {}; rates are over the last {}",
         text_of(member(server, "version")), count(server, "pid"), count(server, "workers"),
         readable_time(number(server, "uptime_seconds")), readable_time(seconds_));
  }

  void add_stuck_exports() {
    const Json& exports = member(now_, "stuck_exports");
    if (!exports.empty()) text_ += '\n';
    for (const Json& stuck : exports) {
      line("Stuck     export {} has not answered for {}, and holds {} calls",
           text_of(member(stuck, "name")), readable_time(number(stuck, "seconds")),
           count(stuck, "calls"));
    }
  }

  void add_unavailable_exports() {
    const Json& exports = member(now_, "unavailable_exports");
    if (!exports.empty()) text_ += '\n';
    for (const Json& one : exports) line("Waiting   {}", text_of(member(one, "problem")));
  }

  void add_pool() {
    const Json& pool = member(now_, "pool");
    line("\nPool      {} registered of {}; high-water mark {}", size(pool, "registered_bytes"),
         size(pool, "max_size_bytes"), size(pool, "peak_registered_bytes"));
    line("          {} in use, {} cached, {} in gaps, {} idle", size(pool, "in_use_bytes"),
         size(pool, "cached_bytes"), size(pool, "free_bytes"), size(pool, "unused_bytes"));
    line("          {} registrations ({:.1f}/s), {} deregistrations, {} waits ({:.1f}/s)",
         count(pool, "registrations"), rate("pool", "registrations"),
         count(pool, "deregistrations"), count(member(now_, "memory"), "waits"),
         rate("memory", "waits"));
  }

  // In a large pool, one mark stands for several regions.
  void add_regions() {
    const Json& regions = member(now_, "regions");
    if (!regions.is_array() || regions.empty()) return;
    const size_t per_mark = (regions.size() - 1) / (kRegionsPerRow * kMostRegionRows) + 1;
    std::string marks;
    for (size_t first = 0; first < regions.size(); first += per_mark) {
      double in_use_bytes = 0;
      double size_bytes = 0;
      for (size_t i = first; i < std::min(first + per_mark, regions.size()); ++i) {
        in_use_bytes += number(regions[i], "in_use_bytes");
        size_bytes += number(regions[i], "size_bytes");
      }
      marks += region_mark(in_use_bytes, size_bytes);
    }
    line("Regions   {}, {} to a mark: . idle, 0 to 9 tenths in use, # full", regions.size(),
         per_mark);
    for (size_t first = 0; first < marks.size(); first += kRegionsPerRow) {
      line("          [{}]", marks.substr(first, kRegionsPerRow));
    }
  }

  void add_listeners() {
    constexpr std::string_view kRow = "{:<14}{:<26}{:>6}  {:<10}{}";
    text_ += '\n';
    line(kRow, "LISTENER", "ADDRESS", "PORT", "STATE", "");
    for (const Json& listener : member(now_, "listeners")) {
      line(kRow,
           text_of(member(listener, "service")) + "/" + text_of(member(listener, "transport")),
           text_of(member(listener, "address")), count(listener, "port"),
           text_of(member(listener, "state")), text_of(member(listener, "problem")));
    }
  }

  void add_transports() {
    constexpr std::string_view kRow = "{:<10}{:>12}{:>10}{:>13}{:>13}{:>9}{:>8}";
    text_ += '\n';
    line(kRow, "TRANSPORT", "CONNECTIONS", "CALLS/S", "RECEIVED/S", "SENT/S", "REFUSED", "ERRORS");
    for (const std::string_view name : {"rdma", "tcp"}) {
      const Json& transport = member(now_, name);
      line(kRow, name, count(transport, "connections"), fmt::format("{:.1f}", rate(name, "calls")),
           readable_size(rate(name, "received_bytes")), readable_size(rate(name, "sent_bytes")),
           count(transport, "refused"), count(transport, "protocol_errors"));
    }
  }

  void add_services() {
    if (const Json& locks = member(now_, "locks"); !locks.is_null()) {
      line("\nLocks     {} held, {} waiting{}{}", count(locks, "locks"), count(locks, "waiters"),
           number(locks, "in_grace") > 0 ? "; in the grace period" : "",
           number(locks, "offered") > 0 ? "" : "; not offered to NFSv3, and `doctor` says why");
    }
    if (const Json& nfs4 = member(now_, "nfs4"); !nfs4.is_null()) {
      line("NFSv4     {} clients, {} opens, {} delegations", count(nfs4, "clients"),
           count(nfs4, "opens"), count(nfs4, "delegations"));
    }
    if (const Json& kerberos = member(now_, "kerberos"); !kerberos.is_null()) {
      line("Kerberos  {} contexts; refused {} tickets, {} bad checksums, {} replays",
           count(kerberos, "contexts"), count(kerberos, "refused_tickets"),
           count(kerberos, "bad_checksums"), count(kerberos, "replays"));
    }
    if (const Json& upstream = member(now_, "upstream"); !upstream.is_null()) {
      line(
          "\nUpstream  {} connections, {} calls in flight; {} failed connects, {} connections lost",
          count(upstream, "connections"), count(upstream, "calls_in_flight"),
          count(upstream, "connect_failures"), count(upstream, "connections_lost"));
    }
  }

  void add_upstreams() {
    constexpr std::string_view kRow = "{:<22}{:>10}{:>11}{:>11}{:>11}{:>11}{:>11}{:>11}";
    const Json& upstreams = member(now_, "upstreams");
    if (upstreams.empty()) return;
    text_ += '\n';
    line(kRow, "UPSTREAM", "IN FLIGHT", "HOLDS", "CACHED", "HITS", "MISSES", "SAVED", "EVICTIONS");
    for (const Json& one : upstreams) {
      const std::string name = text_of(member(one, "name"));
      line(kRow, name.empty() ? text_of(member(one, "address")) : name,
           count(one, "calls_in_flight"), size(one, "held_bytes"), size(one, "cache_used_bytes"),
           count(one, "cache_hits"), count(one, "cache_misses"), size(one, "cache_saved_bytes"),
           count(one, "cache_evictions"));
    }
  }

  double calls_since_before(const Json& client) const {
    const double calls = number(client, "calls");
    for (const Json& earlier : member(before_, "clients")) {
      const bool same = member(earlier, "address") == member(client, "address");
      if (same && number(earlier, "calls") <= calls) return calls - number(earlier, "calls");
    }
    return calls;
  }

  void add_clients() {
    constexpr std::string_view kRow = "{:<26}{:>12}{:>12}{:>10}{:>11}{:>9}";
    std::vector<std::pair<double, const Json*>> busiest;
    for (const Json& client : member(now_, "clients")) {
      busiest.emplace_back(calls_since_before(client), &client);
    }
    if (busiest.empty()) return;
    std::sort(busiest.rbegin(), busiest.rend());
    text_ += '\n';
    line(kRow, "CLIENT", "CONNECTIONS", "CALLS", "CALLS/S", "HOLDS", "WAITING");
    for (size_t i = 0; i < std::min(busiest.size(), kMostClients); ++i) {
      const auto& [calls, client] = busiest[i];
      line(kRow, text_of(member(*client, "address")), count(*client, "connections"),
           count(*client, "calls"), fmt::format("{:.1f}", calls / seconds_),
           size(*client, "held_bytes"), count(*client, "waiting_calls"));
    }
    if (busiest.size() > kMostClients) line("and {} more", busiest.size() - kMostClients);
  }

  // The busiest rows, and one for the rest. The server's own rows for the rest are part of that.
  std::vector<stats::SampleRow> busiest_load(std::string_view kind) const {
    std::map<std::string, Json> earlier;
    for (const Json& row : member(member(before_, "load"), kind)) {
      earlier[text_of(member(row, "name"))] = row;
    }
    const bool is_of_clients = kind == "clients";
    std::vector<stats::SampleRow> rows;
    rpc::Load total;
    for (const Json& row : member(member(now_, "load"), kind)) {
      const std::string name = text_of(member(row, "name"));
      const rpc::Load load = load_between(earlier[name], row);
      const bool is_gone = is_of_clients && name == rpc::LoadTable::kGone;
      rows.push_back({{.name = name}, load, is_gone || name == rpc::LoadTable::kOther});
      total += load;
    }
    if (is_of_clients) {  // A client that is forgotten takes old counts to another row.
      total = load_between(member(member(before_, "load"), "total"),
                           member(member(now_, "load"), "total"));
    }
    stats::keep_busiest(rows, total, stats::Order::kLoad, kMostClients);
    return rows;
  }

  void add_load(std::string_view heading, std::string_view kind) {
    constexpr std::string_view kRow = "{:<26}{:>10}{:>12}{:>12}{:>10}{:>10}";
    const std::vector<stats::SampleRow> rows = busiest_load(kind);
    if (rows.empty()) return;
    const auto per_second = [this](uint64_t sum) { return static_cast<double>(sum) / seconds_; };
    text_ += '\n';
    line(kRow, heading, "CALLS/S", "RECEIVED/S", "SENT/S", "ERRORS/S", "MEAN");
    for (const auto& [subject, load, is_rest] : rows) {
      const double spent = static_cast<double>(load.total_nanoseconds) * 1e-9;
      line(kRow, subject.name.empty() ? "upstream" : subject.name,
           fmt::format("{:.1f}", per_second(load.calls)),
           readable_size(per_second(load.received_bytes)),
           readable_size(per_second(load.sent_bytes)),
           fmt::format("{:.1f}", per_second(load.errors)),
           load.calls > 0 ? readable_time(spent / static_cast<double>(load.calls)) : "-");
    }
  }

  void add_procedures() {
    constexpr std::string_view kRow = "{:<28}{:>12}{:>10}{:>10}{:>11}{:>11}";
    text_ += '\n';
    line(kRow, "PROCEDURE", "CALLS", "CALLS/S", "MEAN", "50% UNDER", "99% UNDER");
    for (const auto& program : member(now_, "procedures").items()) {
      for (const auto& entry : program.value().items()) {
        const Json& now = entry.value();
        if (number(now, "calls") == 0) continue;
        const Json& before =
            member(member(member(before_, "procedures"), program.key()), entry.key());
        const double calls = number(now, "calls") - number(before, "calls");
        const double spent = number(now, "total_nanoseconds") - number(before, "total_nanoseconds");
        line(kRow, io::printable(program.key() + " " + entry.key()), count(now, "calls"),
             fmt::format("{:.1f}", calls / seconds_),
             calls > 0 ? readable_time(spent / calls * 1e-9) : "-",
             readable_time(number(now, "p50_microseconds") * 1e-6),
             readable_time(number(now, "p99_microseconds") * 1e-6));
      }
    }
  }

  const Json& now_;
  const Json& before_;
  const double seconds_;
  std::string text_;
};

}  // namespace

io::Result<std::string> stats_table(std::string_view json, std::string_view earlier) {
  const Json now = Json::parse(json, nullptr, false);
  if (!now.is_object()) return io::Error::fixed(EBADMSG, "the server's answer is not JSON");
  Json before = Json::parse(earlier, nullptr, false);
  const Json& server = member(now, "server");
  const Json& server_before = member(before, "server");
  if (number(server_before, "pid") != number(server, "pid") ||
      number(server_before, "uptime_seconds") > number(server, "uptime_seconds")) {
    before = nullptr;  // The server has been restarted.
  }
  return Table(now, before).render();
}

}  // namespace server::report
