#include "nfs/v3/nlm/lock_manager.h"

#include <sodium.h>

#include "io/blocking_pool.h"
#include "io/log.h"
#include "nfs/state/client_records.h"
#include "nfs/v3/nlm/restart_notice.h"

namespace nfs::v3::nlm {

io::Result<std::unique_ptr<LockManager>> LockManager::open(Settings settings,
                                                           state::ServerState& server) {
  if (sodium_init() < 0) return io::Error::fixed(EIO, "cannot initialise libsodium");
  const auto earlier = state::read_client_records(settings.state_dir);
  if (!earlier) return earlier.error();
  std::unique_ptr<LockManager> manager(new LockManager(std::move(settings), server, *earlier));
  server.add_listener(*manager);
  manager->on_state_changed();
  return manager;
}

LockManager::LockManager(Settings settings, state::ServerState& server,
                         const std::vector<Route>& earlier)
    : settings_(std::move(settings)),
      server_(server),
      clients_(settings_, server, earlier),
      untold_(clients_.reclaimers()),
      granter_(std::make_shared<Granter>(server.locks(), settings_.portmap_port)),
      rules_(server, clients_, granter_) {
  if (!untold_.empty()) until_begun_ = server.grace().admit_reclaim(untold_[0].peer.host_text());
}

io::Task<std::vector<std::string>> LockManager::begin(bool published) {
  rules_.set_published(published);
  std::vector<std::string> notices;
  if (published) {
    const auto announced = co_await tell_of_restart();
    if (!announced) {
      notices.push_back(fmt::format(
          "clients are not told to reclaim their file locks, and so lose them: {}; sm-notify "
          "comes with nfs-common",
          announced.error().message()));
    }
    const auto answered = co_await clients_.probe_monitor();
    if (!answered) notices.push_back(describe_missing_monitor(answered.error()));
  } else {
    until_begun_.reset();
    notices.emplace_back(
        "file locks are refused, because the lock manager is not registered with a portmapper; "
        "set portmap = auto, run as root or beside rpcbind, and stop the kernel's lockd "
        "(nfs-server, and this machine's NFSv3 mounts without nolock)");
  }
  on_state_changed();
  co_return notices;
}

io::Task<io::Result<void>> LockManager::tell_of_restart() {
  if (untold_.empty()) co_return io::Result<void>();
  const std::vector<Route> clients = std::exchange(untold_, {});
  const io::Duration left = server_.grace().allow_full_length();
  until_begun_.reset();
  std::set<io::Host> hosts;
  for (const Route& client : clients) hosts.insert(client.peer.host());
  if (left > io::Duration::zero()) {
    io::log(io::LogLevel::kInfo, "new file locks wait for {} s, while {} client(s) reclaim theirs",
            std::chrono::ceil<std::chrono::seconds>(left).count(), hosts.size());
  }
  auto announce = [&] {
    return announce_restart(settings_.sm_notify, settings_.state_dir, clients);
  };
  auto announced = co_await io::offload(announce);
  co_return announced;
}

io::Task<> LockManager::stop() {
  server_.grace().stop_clock();
  co_await granter_->stop();
  co_await clients_.stop();
}

io::Task<LockResults> LockManager::decide(Route route, const LockArguments& request, io::Fd fd,
                                          bool admitted) {
  LockResults answer = co_await rules_.decide(route, request, fd, admitted);
  io::Task<> closing = server_.locks().close(request.lock.file, std::move(fd));
  co_await closing;
  statistics_.count(request, answer.status);
  if (request.reclaim && answer.status != LockStatus::kGranted) {
    io::log(io::LogLevel::kWarning,
            "'{}' has lost a file lock: it reclaimed it too late, or a local process has it",
            request.lock.caller_name);
  }
  on_state_changed();
  co_return answer;
}

io::Task<std::optional<io::Address>> LockManager::on_reboot(RebootNotice notice) {
  const std::optional<io::Address> client = clients_.client_with(notice.cookie);
  // The news may come after the first locks of its new life, which carry the new state.
  if (client) release(client->host_text(), notice.state);
  co_return client;
}

io::Task<std::set<fs::Handle>> LockManager::files_of(io::Address client) const {
  co_return server_.locks().table().files_of(client.host_text());
}

io::Task<> LockManager::free_all(io::Address client) {
  release(client.host_text(), std::nullopt);
  co_return;
}

// Once another may have had its locks, it must not reclaim them, even after a crash.
io::Task<io::Result<void>> LockManager::evict(std::string client) {
  io::Task<io::Result<void>> striking = clients_.strike_off(client);
  auto struck = co_await striking;
  if (!struck) co_return struck;
  server_.grace().forget(client);
  server_.locks().release_client(client);
  on_state_changed();
  co_return struck;
}

size_t LockManager::apply_reload(const IsExported& is_exported) {
  using Holding = std::pair<fs::Handle, state::LockOwner>;
  std::set<Holding> waiting;
  std::set<Holding> holding;
  size_t count = 0;
  server_.locks().table().for_each([&](const state::Held& held) {
    const bool is_nlms = !held.owner.server.empty();
    if (!is_nlms || is_exported(held.file)) return;
    (held.kind == state::Held::Kind::kWait ? waiting : holding).emplace(held.file, held.owner);
    ++count;
  });
  // Waiters go first, or they would be granted what is no longer exported.
  for (const auto& [file, owner] : waiting) server_.locks().release_owner(file, owner);
  for (const auto& [file, owner] : holding) server_.locks().release_owner(file, owner);
  return count;
}

void LockManager::release(const std::string& client, std::optional<uint32_t> current_boot) {
  io::log(io::LogLevel::kInfo, "{} has rebooted, so its locks are released", client);
  server_.grace().forget(client);
  server_.locks().release_client(client, current_boot);
  statistics_.count_reboot();
  on_state_changed();
}

void LockManager::on_grace_ended() {
  io::log(io::LogLevel::kInfo, "the grace period is over; {} file lock(s) were reclaimed",
          statistics_.reclaimed() + server_.client_locks().totals().reclaimed.get());
  // After another restart, a client that missed this period must not get its locks back.
  clients_.sweep_now();
}

void LockManager::on_state_changed() {
  clients_.schedule_sweep();
  statistics_.publish(server_.locks().table().counts(),
                      rules_.is_published() && clients_.monitor_answers());
}

Stats LockManager::stats() const {
  Stats stats = statistics_.shown();
  const state::ClientLocks::Totals& others = server_.client_locks().totals();
  stats.in_grace = server_.grace().is_active();
  stats.granted += granter_->accepted() + others.granted.get();
  stats.reclaimed += others.reclaimed.get();
  stats.denied += others.denied.get();
  stats.refused += others.refused.get();
  stats.failed_callbacks = granter_->failures();
  return stats;
}

}  // namespace nfs::v3::nlm
