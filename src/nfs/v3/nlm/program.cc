// Byte-range locks, and a client's reboot.
#include "nfs/v3/nlm/program.h"

#include "io/log.h"

namespace nfs::v3::nlm {
namespace {

// A host may have thousands, and the worker has other calls.
constexpr size_t kFilesPerTurn = 64;

bool is_refusal(fs::Failure failure) {
  return failure == fs::Failure::kAccessDenied || failure == fs::Failure::kNotPermitted ||
         failure == fs::Failure::kBadHandle;
}

}  // namespace

LockProgram::Turn::Turn(Queues& queues, const QueueKey& key) : queues_(queues), key_(key) {
  queues_[key_].push_back(*this);
}

LockProgram::Turn::~Turn() {
  const auto queue = queues_.find(key_);
  const bool was_first = &queue->second.front() == this;
  unlink();
  if (queue->second.empty()) {
    queues_.erase(queue);
  } else if (was_first) {
    queue->second.front().at_front_.notify();
  }
}

io::Task<> LockProgram::Turn::wait() {
  if (&queues_.at(key_).front() != this) co_await at_front_.wait();
}

LockStatus LockProgram::status_of_failure(fs::Failure failure) {
  switch (failure) {
    case fs::Failure::kStale:
    case fs::Failure::kBadHandle:
      return LockStatus::kStaleHandle;
    case fs::Failure::kReadOnly:
      return LockStatus::kReadOnly;
    case fs::Failure::kShareDenied:
      return LockStatus::kDenied;
    case fs::Failure::kTryLater:
      return LockStatus::kGracePeriod;  // The only status that makes a client ask again.
    default:
      return LockStatus::kFailed;
  }
}

// In the order of arrival: a CANCEL that overtook its LOCK would leave that lock behind.
io::Task<LockResults> LockProgram::decide(rpc::Call& call, const LockArguments& request) {
  const access::Caller caller = access::caller_of(call, access::Exemption::kAnywhere);
  // From its arrival, since it may wait for its turn, for the file and for statd.
  std::optional<state::GracePeriod::Reclaim> reclaim;
  if (request.reclaim) reclaim = state_thread_.grace().admit_reclaim(caller.peer.host_text());
  Turn turn(queues_, {caller.peer.host(), request.lock.process, request.lock.file});
  co_await turn.wait();

  const bool acquires =
      request.operation == Operation::kTest || request.operation == Operation::kLock;
  io::Task<LockResults> task =
      acquires ? acquire(call, caller, request, reclaim.has_value()) : give_up(caller, request);
  LockResults answer = co_await task;
  co_return answer;
}

io::Task<LockResults> LockProgram::acquire(rpc::Call& call, const access::Caller& caller,
                                           const LockArguments& request, bool admitted) {
  DescriptorAllowance::Charge charge(descriptors_, caller.peer.host());
  const bool has_room = co_await charge.take(call.connection().cancellation(), patience_);
  if (!has_room) {
    io::log(io::LogLevel::kWarning,
            "a lock of {} is refused: too many lock calls are under way; look for a file system or "
            "an rpc.statd that does not answer, or raise the limit on open files",
            caller.peer.host_text());
    co_return LockResults{LockStatus::kNoLocks};
  }
  auto opened = co_await open_patiently(caller, request);
  if (!opened && request.reclaim) co_return refuse_reclaim(caller, opened.error());
  if (!opened) co_return LockResults{status_of_failure(opened.error())};
  io::Fd fd = std::move(*opened);
  LockResults answer = co_await ask_manager(caller, request, std::move(fd), admitted);
  co_return answer;
}

// The client does not ask again, and does not tell the program that had the lock.
LockResults LockProgram::refuse_reclaim(const access::Caller& caller, fs::Failure failure) {
  const bool busy = failure == fs::Failure::kTryLater;
  io::log(io::LogLevel::kWarning, "{} has lost a file lock that it reclaimed: {}",
          caller.peer.host_text(),
          busy ? "the file cannot be opened; look for a local process with a lease on it, or "
                 "raise the limit on open files"
               : "the file is gone, or no longer open to that client");
  return {busy ? LockStatus::kNoLocks : status_of_failure(failure)};
}

// A client sends a reclaim only once, so the retries are made here.
io::Task<fs::Result<io::Fd>> LockProgram::open_patiently(const access::Caller& caller,
                                                         const LockArguments& request) {
  const auto deadline = io::Clock::now() + patience_;
  while (true) {
    auto opened = co_await open_file(caller, request);
    const bool retries = request.reclaim && !opened && opened.error() == fs::Failure::kTryLater;
    if (!retries || io::Clock::now() >= deadline) co_return std::move(opened);
    co_await io::sleep_for(kRetryInterval);
  }
}

// An exclusive lock needs permission to write, and any other to read or write.
io::Task<fs::Result<io::Fd>> LockProgram::open_file(const access::Caller& caller,
                                                    const LockArguments& request) {
  using fs::DataAccess;
  const auto file = co_await files_.resolve(caller, request.lock.file);
  if (!file) co_return file.error();
  auto writable =
      co_await files_.open(*file, DataAccess::kWrite, DataAccess::kNone, fs::OpenFor::kLocks);
  if (writable) co_return writable->take_lock_descriptor();
  if (writable.error() == fs::Failure::kTryLater) co_return writable.error();
  auto readable =
      co_await files_.open(*file, DataAccess::kRead, DataAccess::kNone, fs::OpenFor::kLocks);
  if (!readable) co_return readable.error();
  const bool needs_write = request.operation == Operation::kLock && request.exclusive;
  if (!needs_write) co_return readable->take_lock_descriptor();
  io::Task<> closing =
      state_thread_.locks().close(request.lock.file, readable->take_lock_descriptor());
  co_await closing;
  co_return fs::Failure::kAccessDenied;
}

io::Task<LockResults> LockProgram::give_up(const access::Caller& caller,
                                           const LockArguments& request) {
  const std::optional<LockStatus> objection = co_await objection_to(caller, request.lock.file);
  if (objection) co_return LockResults{*objection};
  io::Fd none;
  LockResults answer = co_await ask_manager(caller, request, std::move(none), false);
  co_return answer;
}

// Giving up must work even if the file has been removed, or its mode changed, since it was locked.
io::Task<std::optional<LockStatus>> LockProgram::objection_to(const access::Caller& caller,
                                                              const fs::Handle& handle) {
  const auto file = co_await files_.resolve(caller, handle);
  if (!file && is_refusal(file.error())) co_return status_of_failure(file.error());
  if (file) {
    const auto found = co_await files_.get_attributes(*file, fs::kBasicAttributes);
    if (!found && is_refusal(found.error())) co_return status_of_failure(found.error());
  }
  co_return std::nullopt;
}

io::Task<LockResults> LockProgram::ask_manager(const access::Caller& caller,
                                               const LockArguments& request, io::Fd fd,
                                               bool admitted) {
  return state_thread_.run(
      manager_.decide({caller.peer, caller.local}, request, std::move(fd), admitted));
}

void LockProgram::on_granted_result(const io::Address& peer, const std::string& cookie,
                                    LockStatus status) {
  state_thread_.loop().post([&manager = manager_, peer, cookie, status] {
    manager.granter().on_result(peer, cookie, status);
  });
}

io::Task<> LockProgram::on_reboot(const RebootNotice& notice) {
  auto releasing = state_thread_.run(manager_.on_reboot(notice));
  const std::optional<io::Address> client = co_await releasing;
  if (client) shares_.remove_host(client->host());
}

io::Task<> LockProgram::free_all(rpc::Call& call) {
  const access::Caller caller = access::caller_of(call, access::Exemption::kAnywhere);
  const bool allowed = co_await may_free_all(caller);
  if (!allowed) {
    io::log(io::LogLevel::kWarning,
            "{} keeps its locks: it asked to free them from a port that is not below 1024, and "
            "secure is set",
            caller.peer.host_text());
    co_return;
  }
  shares_.remove_host(caller.peer.host());
  io::Task<> releasing = state_thread_.run(manager_.free_all(caller.peer));
  co_await releasing;
}

// Any user of the client can send it, and must not free what `secure` keeps it from unlocking.
io::Task<bool> LockProgram::may_free_all(const access::Caller& caller) {
  if (caller.privileged_port) co_return true;
  auto listing = state_thread_.run(manager_.files_of(caller.peer));
  std::set<fs::Handle> handles = co_await listing;
  handles.merge(shares_.files_of(caller.peer.host()));
  size_t checked = 0;
  for (const fs::Handle& handle : handles) {
    const auto file = co_await files_.resolve(caller, handle);
    // It is stale if its export has been removed.
    if (!file && file.error() != fs::Failure::kStale) co_return false;
    if (++checked % kFilesPerTurn == 0) co_await io::sleep_for(io::Duration::zero());
  }
  co_return true;
}

}  // namespace nfs::v3::nlm
