#include "nfs/v3/nlm/monitored_clients.h"

#include <sodium.h>

#include <algorithm>

#include "io/blocking_pool.h"
#include "io/log.h"
#include "nfs/state/client_records.h"

namespace nfs::v3::nlm {
namespace {

// statd looks each client up in the DNS before it answers.
constexpr auto kMonitorTimeout = std::chrono::seconds(25);
constexpr auto kMonitorTimeoutAtExit = std::chrono::seconds(1);
constexpr size_t kMaxKeptNameBytes = 64;

}  // namespace

bool MonitoredClients::Member::is_on_record(const io::Address& local) const {
  return std::any_of(on_record.begin(), on_record.end(),
                     [&](const io::Address& known) { return known.host() == local.host(); });
}

void MonitoredClients::Member::append_routes(std::vector<Route>& routes) const {
  for (const io::Address& local : on_record) routes.push_back({route.peer, local});
}

MonitoredClients::MonitoredClients(const Settings& settings, state::ServerState& server,
                                   const std::vector<Route>& earlier)
    : settings_(settings),
      locks_(server.locks()),
      grace_(server.grace()),
      monitor_(settings.portmap_port, {.timeout = kMonitorTimeout, .interrupter = &interrupter_}),
      sweep_timer_([this] { sweep(); }) {
  for (const Route& client : earlier) {
    Member& member = add(client);
    server.grace().expect(client.peer.host_text());
    if (!member.is_on_record(client.local)) member.on_record.push_back(client.local);
  }
}

MonitoredClients::Member& MonitoredClients::add(const Route& client) {
  const auto [at, is_new] = members_.try_emplace(client.peer.host_text(), Member{client});
  if (is_new) randombytes_buf(at->second.cookie.data(), at->second.cookie.size());
  return at->second;
}

io::Task<MonitoredClients::Standing> MonitoredClients::enrol(Route client,
                                                             std::string_view its_name) {
  bool waited = false;
  while (add(client).busy) {
    waited = true;
    co_await changed_.wait();
  }
  Member& member = add(client);
  member.given_name = its_name.substr(0, kMaxKeptNameBytes);
  // If statd has just failed the call ahead, a queue of them must not each wait for it in turn.
  const bool tries_monitor = !member.watched && (!waited || monitor_answers_);
  member.busy = true;
  if (tries_monitor) co_await watch(member);
  if (member.watched && !member.is_on_record(client.local)) {
    co_await put_on_record(member, client.local);
  }
  member.busy = false;
  member.last_enrolled = io::Clock::now();
  changed_.notify_all();
  if (!member.watched) co_return Standing::kUnwatched;
  co_return member.is_on_record(client.local) ? Standing::kWatched : Standing::kNotOnRecord;
}

io::Task<io::Result<void>> MonitoredClients::strike_off(std::string client) {
  while (members_.contains(client) && members_.at(client).busy) co_await changed_.wait();
  if (!members_.contains(client)) co_return io::Result<void>();
  Member& member = members_.at(client);
  member.busy = true;
  std::vector<io::Address> recorded = std::exchange(member.on_record, {});
  auto saved = co_await save();
  if (!saved) member.on_record = std::move(recorded);
  member.busy = false;
  changed_.notify_all();
  co_return saved;
}

io::Task<> MonitoredClients::watch(Member& member) {
  const auto watched = co_await monitor_.watch(member.route, member.cookie);
  member.watched = monitor_answers_ = watched.ok();
  if (!watched) io::log(io::LogLevel::kWarning, "{}", describe_missing_monitor(watched.error()));
}

io::Task<> MonitoredClients::put_on_record(Member& member, io::Address local) {
  if (member.on_record.size() >= kMaxAddressesPerClient) {
    io::log(io::LogLevel::kWarning,
            "a lock of {} through {} is refused: it already locks through {} of this server's "
            "addresses; mount through one of those",
            member.route.peer.host_text(), local.host_text(), member.on_record.size());
    co_return;
  }
  member.on_record.push_back(local);
  const auto saved = co_await save();
  if (saved) co_return;
  member.on_record.pop_back();
  io::log(io::LogLevel::kError,
          "a lock is refused, because it could not be reclaimed after a restart: {}; make "
          "state_dir writable",
          saved.error().message());
}

io::Task<io::Result<void>> MonitoredClients::save() {
  while (saving_) co_await changed_.wait();
  saving_ = true;
  std::vector<Route> clients;
  for (const auto& [name, member] : members_) member.append_routes(clients);
  auto write = [&] { return state::write_client_records(settings_.state_dir, clients); };
  auto written = co_await io::offload(write);
  saving_ = false;
  changed_.notify_all();
  co_return written;
}

bool MonitoredClients::is_idle(const std::string& name, const Member& member) const {
  return !member.busy && !grace_.is_expected(name) && !locks_.has_client(name);
}

bool MonitoredClients::has_idle_member() const {
  return std::any_of(members_.begin(), members_.end(),
                     [&](const auto& entry) { return is_idle(entry.first, entry.second); });
}

// Every lock call comes here, so looking at each member is left to the sweep.
void MonitoredClients::schedule_sweep() {
  if (sweeping_ || sweep_timer_.running() || interrupter_.is_interrupted()) return;
  if (!members_.empty()) sweep_timer_.start(settings_.linger);
}

io::Detached MonitoredClients::sweep() {
  sweeping_ = true;
  co_await dismiss_idle(settings_.linger, monitor_);
  sweeping_ = false;
  changed_.notify_all();
  if (has_idle_member()) schedule_sweep();
}

// A failure here costs only a needless grace period or notice.
io::Task<> MonitoredClients::dismiss_idle(io::Duration idle_for, const StatusMonitor& monitor) {
  std::vector<std::string> leaving;
  bool record_changes = false;
  for (auto& [name, member] : members_) {
    if (!is_idle(name, member) || member.last_enrolled + idle_for > io::Clock::now()) continue;
    member.busy = true;
    record_changes |= !member.on_record.empty();
    member.on_record.clear();
    leaving.push_back(name);
  }
  if (record_changes) {
    const auto saved = co_await save();
    if (!saved) io::log(io::LogLevel::kWarning, "{}", saved.error().message());
  }
  bool answers = true;
  for (const std::string& name : leaving) {
    if (answers) {
      const auto unwatched = co_await monitor.unwatch(members_.at(name).route);
      answers = unwatched.ok();
    }
    members_.erase(name);
    changed_.notify_all();
  }
}

std::vector<Route> MonitoredClients::reclaimers() const {
  std::vector<Route> clients;
  for (const auto& [name, member] : members_) {
    if (grace_.is_expected(name)) member.append_routes(clients);
  }
  return clients;
}

std::vector<state::Holder> MonitoredClients::holders() const {
  std::vector<state::Holder> all;
  for (const auto& [name, member] : members_) {
    all.push_back({.client = name, .address = name, .name = member.given_name});
    if (grace_.is_expected(name)) all.back().standing = state::Holder::Standing::kAwaited;
  }
  return all;
}

void MonitoredClients::sweep_now() {
  if (!sweeping_) sweep_timer_.start(io::Duration::zero());
}

std::optional<io::Address> MonitoredClients::client_with(const MonitorCookie& cookie) const {
  for (const auto& [name, member] : members_) {
    if (sodium_memcmp(cookie.data(), member.cookie.data(), cookie.size()) == 0) {
      return member.route.peer;
    }
  }
  return std::nullopt;
}

io::Task<io::Result<void>> MonitoredClients::probe_monitor() {
  const StatusMonitor impatient(settings_.portmap_port, {.interrupter = &interrupter_});
  auto answered = co_await impatient.probe();
  monitor_answers_ = answered.ok();
  co_return answered;
}

io::Task<> MonitoredClients::stop() {
  interrupter_.interrupt();
  sweep_timer_.stop();
  while (sweeping_) co_await changed_.wait();
  const StatusMonitor impatient(settings_.portmap_port, {.timeout = kMonitorTimeoutAtExit});
  co_await dismiss_idle(io::Duration::zero(), impatient);
}

}  // namespace nfs::v3::nlm
