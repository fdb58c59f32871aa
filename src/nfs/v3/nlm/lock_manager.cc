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
  auto listener = listen_for_reboots(
      manager->settings_.port,
      [&opened = *manager](rpc::Bytes cookie, uint32_t boot) { opened.on_reboot(cookie, boot); });
  if (!listener) return listener.error();
  manager->reboot_listener_ = std::move(*listener);
  server.add_listener(*manager);
  manager->on_state_changed();
  return manager;
}

LockManager::LockManager(Settings settings, state::ServerState& server,
                         const std::vector<Route>& earlier)
    : settings_(std::move(settings)),
      server_(server),
      clients_(settings_, server, earlier),
      granter_(std::make_shared<Granter>(server.locks(), settings_.portmap_port,
                                         [&server] { server.note_change(); })),
      rules_(server, clients_, granter_) {}

io::Task<std::vector<std::string>> LockManager::begin(bool published) {
  rules_.set_published(published);
  std::vector<std::string> notices;
  if (published) {
    const auto announced = co_await start_grace();
    if (!announced) {
      notices.push_back(fmt::format(
          "clients are not told to reclaim their file locks, and so lose them: {}; sm-notify "
          "comes with nfs-common",
          announced.error().message()));
    }
    const auto answered = co_await clients_.probe_monitor();
    if (!answered) notices.push_back(describe_missing_monitor(answered.error()));
  } else {
    notices.emplace_back(
        "file locks are refused, because the lock manager is not registered with a portmapper; "
        "set portmap = auto, run as root or beside rpcbind, and stop the kernel's lockd "
        "(nfs-server, and this machine's NFSv3 mounts without nolock)");
  }
  on_state_changed();
  co_return notices;
}

io::Task<io::Result<void>> LockManager::start_grace() {
  if (!server_.grace().start_clock()) co_return io::Result<void>();
  const std::vector<Route> clients = clients_.reclaimers();
  std::set<io::Host> hosts;
  for (const Route& client : clients) hosts.insert(client.peer.host());
  io::log(io::LogLevel::kInfo, "new file locks wait for {} s, while {} client(s) reclaim theirs",
          std::chrono::ceil<std::chrono::seconds>(server_.grace().length()).count(), hosts.size());
  auto announce = [&] {
    return announce_restart(settings_.sm_notify, settings_.state_dir, clients);
  };
  auto announced = co_await io::offload(announce);
  co_return announced;
}

io::Task<> LockManager::stop() {
  reboot_listener_.reset();
  server_.grace().stop_clock();
  co_await granter_->stop();
  co_await clients_.stop();
}

io::Task<LockResults> LockManager::decide(Route route, const LockArguments& request, io::Fd fd) {
  io::Task<LockResults> deciding =
      rules_.decide(route, request, std::move(fd));  // So this thread closes `fd`.
  LockResults answer = co_await deciding;
  statistics_.count(request, answer.status);
  if (request.reclaim && answer.status != LockStatus::kGranted) {
    io::log(io::LogLevel::kWarning,
            "'{}' has lost a file lock: it reclaimed it too late, or a local process has it",
            request.lock.caller_name);
  }
  server_.note_change();
  co_return answer;
}

void LockManager::on_reboot(rpc::Bytes cookie, uint32_t boot) {
  const auto client = clients_.client_with(cookie);
  if (!client) return;
  io::log(io::LogLevel::kInfo, "{} has rebooted, so its locks are released", *client);
  server_.grace().forget(*client);
  // The news may come after the first locks of its new life, which carry the new state.
  server_.locks().release_client(*client, boot);
  statistics_.count_reboot();
  server_.note_change();
}

void LockManager::on_grace_ended() {
  io::log(io::LogLevel::kInfo, "the grace period is over; {} file lock(s) were reclaimed",
          statistics_.reclaimed());
  // After another restart, a client that missed this period must not get its locks back.
  clients_.sweep_now();
}

void LockManager::on_state_changed() {
  clients_.schedule_sweep();
  statistics_.publish(server_.locks().counts(), rules_.is_published() && clients_.monitor_answers(),
                      server_.grace().is_active());
}

Stats LockManager::stats() const {
  Stats stats = statistics_.shown();
  stats.granted += granter_->accepted();
  stats.failed_callbacks = granter_->failures();
  return stats;
}

}  // namespace nfs::v3::nlm
