#include "nfs/v3/nlm/lock_rules.h"

#include <sodium.h>
#include <sys/resource.h>

#include "io/log.h"
#include "nfs/state/client_records.h"
#include "nfs/v3/nlm/restart_notice.h"
#include "rpc/portmap/protocol.h"

namespace nfs::v3::nlm {
namespace {

using Outcome = state::LockTable::Outcome;

constexpr auto kLocalRetryInterval = std::chrono::milliseconds(100);
constexpr size_t kMaxMonitorNameBytes = 1024;

// Locks may take a quarter of the descriptors, and one client half of those.
state::LockLimits limits_of(const Settings& settings) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const size_t files = descriptors.rlim_cur / 4;
  return {settings.max_locks_per_client, settings.max_waiters_per_client, files / 2, files};
}

// As in Linux's server, the process number tells a client's owners apart, not the owner handle.
// A Linux client counts those numbers for each server address, and its reclaims carry state 0,
// which is state::kUnknownBoot.
state::LockRequest to_table(const Route& route, const LockArguments& request) {
  const WireLock& lock = request.lock;
  const bool to_end = lock.length == 0 || lock.length > state::ByteRange::kEnd - lock.offset;
  const state::ByteRange range{lock.offset,
                               to_end ? state::ByteRange::kEnd : lock.offset + lock.length - 1};
  return {lock.file,
          {route.peer.host_text(), lock.caller_name, lock.process, route.local.host_text()},
          {range, request.exclusive ? state::LockMode::kExclusive : state::LockMode::kShared},
          request.state};
}

LockStatus status_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::kGranted:
      return LockStatus::kGranted;
    case Outcome::kConflict:
      return LockStatus::kDenied;
    case Outcome::kWaiting:
      return LockStatus::kBlocked;
    case Outcome::kDeadlock:
      return LockStatus::kDeadlock;
    case Outcome::kOverLimit:
      return LockStatus::kNoLocks;
    case Outcome::kFailed:
      break;
  }
  return LockStatus::kFailed;
}

}  // namespace

io::Result<std::unique_ptr<Manager>> Manager::open(Settings settings) {
  if (sodium_init() < 0) return io::Error::fixed(EIO, "cannot initialise libsodium");
  const auto earlier = state::read_client_records(settings.state_dir);
  if (!earlier) return earlier.error();
  std::unique_ptr<Manager> manager(new Manager(std::move(settings), *earlier));
  const auto listening = manager->listen_for_monitor();
  if (!listening) return listening.error();
  manager->after_change();
  return manager;
}

Manager::Manager(Settings settings, const std::vector<Route>& earlier)
    : settings_(std::move(settings)),
      table_(limits_of(settings_)),
      clients_(settings_, table_, earlier),
      granter_(table_, settings_.portmap_port, [this] { after_change(); }),
      in_grace_(!earlier.empty()),
      grace_timer_([this] { end_grace(); }),
      retry_timer_([this] {
        table_.retry();
        after_change();
      }) {}

io::Result<void> Manager::listen_for_monitor() {
  const rpc::udp::SmallProgram program{
      kProgram, {kVersion, kVersion}, [this](rpc::udp::SmallCall& call, rpc::XdrWriter&) {
        return handle_monitor_call(call);
      }};
  const io::Address address = rpc::portmap::loopback_address(AF_INET, settings_.port);
  auto server = rpc::udp::Server::open(address, program);
  // statd asks the portmapper, so any port will do.
  if (!server) server = rpc::udp::Server::open(address.with_port(0), program);
  if (!server) return server.error();
  callbacks_ = std::move(*server);
  return {};
}

rpc::Status Manager::handle_monitor_call(rpc::udp::SmallCall& call) {
  const auto operation = static_cast<Operation>(call.procedure.number);
  if (operation == Operation::kNull) return rpc::Status::kSuccess;
  if (operation != Operation::kNotify) return rpc::Status::kProcedureUnavailable;
  call.arguments.string(kMaxMonitorNameBytes);
  const uint32_t state = call.arguments.u32();
  const rpc::Bytes cookie = call.arguments.fixed(sizeof(MonitorCookie));
  if (!call.arguments.ok()) return rpc::Status::kGarbageArguments;

  const auto client = call.peer.is_loopback() ? clients_.note_reboot(cookie) : std::nullopt;
  if (!client) return rpc::Status::kSuccess;  // Or statd would repeat news for an earlier server.
  io::log(io::LogLevel::kInfo, "{} has rebooted, so its locks are released", *client);
  // The news may come after the first locks of its new life, which carry the new state.
  table_.release_client(*client, state);
  ++stats_.client_reboots;
  after_change();
  return rpc::Status::kSuccess;
}

io::Task<std::vector<std::string>> Manager::begin(bool published) {
  published_ = published;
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
  after_change();
  co_return notices;
}

io::Task<io::Result<void>> Manager::start_grace() {
  if (!in_grace_ || grace_timer_.running()) co_return io::Result<void>();
  grace_timer_.start(settings_.grace);
  const std::vector<Route> clients = clients_.reclaimers();
  std::set<io::Host> hosts;
  for (const Route& client : clients) hosts.insert(client.peer.host());
  io::log(io::LogLevel::kInfo, "new file locks wait for {} s, while {} client(s) reclaim theirs",
          std::chrono::ceil<std::chrono::seconds>(settings_.grace).count(), hosts.size());
  auto announce = [&] {
    return announce_restart(settings_.sm_notify, settings_.state_dir, clients);
  };
  auto announced = co_await io::offload(announce);
  co_return announced;
}

void Manager::end_grace() {
  io::log(io::LogLevel::kInfo, "the grace period is over; {} file lock(s) were reclaimed",
          stats_.reclaimed);
  in_grace_ = false;
  clients_.end_grace();
  after_change();
}

io::Task<> Manager::stop() {
  callbacks_.reset();
  grace_timer_.stop();
  co_await granter_.stop();
  co_await clients_.stop();
}

io::Task<LockResults> Manager::decide(Route route, const LockArguments& request, io::Fd fd) {
  io::Fd file = std::move(fd);  // So that this thread closes it.
  if (request.lock.offset > state::ByteRange::kEnd) co_return LockResults{LockStatus::kTooBig};
  const state::LockRequest wanted = to_table(route, request);
  LockResults answer;
  if (request.operation == Operation::kUnlock) {
    answer.status = status_of(table_.unlock(wanted));
  } else if (request.operation == Operation::kCancel) {
    answer.status = cancel(wanted);
  } else if (const auto status = obstacle(request, wanted)) {
    answer.status = *status;
  } else if (request.operation == Operation::kTest) {
    answer = test(wanted, std::move(file));
  } else {
    answer.status = co_await lock(route, request, wanted, std::move(file));
  }
  count(request, answer.status);
  after_change();
  co_return answer;
}

// What keeps a TEST or LOCK from reaching the table.
std::optional<LockStatus> Manager::obstacle(const LockArguments& request,
                                            const state::LockRequest& wanted) {
  if (published_ == false) return LockStatus::kNoLocks;
  if (!request.reclaim) {
    return in_grace_ || !published_ ? std::optional(LockStatus::kGracePeriod) : std::nullopt;
  }
  if (clients_.may_reclaim(wanted.owner.client) || table_.holds(wanted)) return std::nullopt;
  return LockStatus::kDenied;  // Somebody else may have had the lock meanwhile.
}

LockResults Manager::test(const state::LockRequest& wanted, io::Fd fd) {
  const auto conflict = table_.test(wanted, std::move(fd));
  if (!conflict) return {LockStatus::kGranted};
  const auto& [range, mode] = conflict->lock;
  return {LockStatus::kDenied,
          mode == state::LockMode::kExclusive,
          {.process = conflict->process,
           .offset = range.first,
           .length = range.last == state::ByteRange::kEnd ? 0 : range.last - range.first + 1}};
}

io::Task<LockStatus> Manager::lock(const Route& route, const LockArguments& request,
                                   const state::LockRequest& wanted, io::Fd fd) {
  const MonitoredClients::Standing standing = co_await clients_.enrol(route);
  // A client that is refused a reclaim goes on as if it had the lock, so that needs no statd.
  if (standing != MonitoredClients::Standing::kWatched && !request.reclaim)
    co_return LockStatus::kNoLocks;

  state::LockTable::OnOffer on_offer;
  if (request.block && !request.reclaim) {
    on_offer = [this, route, request](state::WaitId id) {
      loop_.post([this, id, route, request] { granter_.deliver(id, route, request); });
    };
  }
  const Outcome outcome = table_.lock(wanted, std::move(fd), std::move(on_offer));
  if (outcome == Outcome::kOverLimit) {
    io::log(io::LogLevel::kWarning,
            "a lock of {} is refused: it has too many locks or waiters, or too many files are "
            "locked; raise the limit on open files if they are all wanted",
            wanted.owner.client);
  }
  co_return status_of(outcome);
}

// If the grant was quicker, a denial makes the client unlock.
LockStatus Manager::cancel(const state::LockRequest& wanted) {
  return table_.cancel(wanted) || !table_.holds(wanted) ? LockStatus::kGranted
                                                        : LockStatus::kDenied;
}

void Manager::count(const LockArguments& request, LockStatus status) {
  if (request.operation != Operation::kLock) return;
  if (status == LockStatus::kGranted) ++(request.reclaim ? stats_.reclaimed : stats_.granted);
  if (status == LockStatus::kDenied) ++stats_.denied;
  if (status == LockStatus::kNoLocks) ++stats_.refused;
  if (request.reclaim && status != LockStatus::kGranted) {
    io::log(io::LogLevel::kWarning,
            "'{}' has lost a file lock: it reclaimed it too late, or a local process has it",
            request.lock.caller_name);
  }
}

void Manager::after_change() {
  if (!table_.needs_retry()) {
    retry_timer_.stop();
  } else if (!retry_timer_.running()) {
    retry_timer_.start(kLocalRetryInterval);
  }
  clients_.schedule_sweep();

  const state::LockCounts counts = table_.counts();
  stats_.offered = published_ == true && clients_.monitor_answers();
  stats_.in_grace = in_grace_;
  stats_.clients = counts.clients;
  stats_.files = counts.files;
  stats_.locks = counts.locks;
  stats_.waiters = counts.waiters;
  const std::lock_guard guard(shown_mutex_);
  shown_ = stats_;
}

Stats Manager::stats() const {
  const std::lock_guard guard(shown_mutex_);
  Stats stats = shown_;
  stats.granted += granter_.accepted();
  stats.failed_callbacks = granter_.failures();
  return stats;
}

}  // namespace nfs::v3::nlm
