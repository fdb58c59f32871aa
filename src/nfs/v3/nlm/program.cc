#include "nfs/v3/nlm/program.h"

#include "io/log.h"

namespace nfs::v3::nlm {
namespace {

constexpr auto kReclaimRetryInterval = std::chrono::milliseconds(100);

LockStatus status_of_failure(fs::Failure failure) {
  switch (failure) {
    case fs::Failure::kStale:
    case fs::Failure::kBadHandle:
      return LockStatus::kStaleHandle;
    case fs::Failure::kReadOnly:
      return LockStatus::kReadOnly;
    case fs::Failure::kTryLater:
      return LockStatus::kGracePeriod;  // The only status that makes a client ask again.
    default:
      return LockStatus::kFailed;
  }
}

// The client does not ask again, and does not tell the program that had the lock.
LockResults refuse_reclaim(const access::Caller& caller, fs::Failure failure) {
  const bool busy = failure == fs::Failure::kTryLater;
  io::log(io::LogLevel::kWarning, "{} has lost a file lock that it reclaimed: {}",
          caller.peer.host_text(),
          busy ? "the file cannot be opened; look for a local process with a lease on it, or "
                 "raise the limit on open files"
               : "the file is gone, or no longer open to that client");
  return {busy ? LockStatus::kNoLocks : status_of_failure(failure)};
}

bool is_refusal(fs::Failure failure) {
  return failure == fs::Failure::kAccessDenied || failure == fs::Failure::kNotPermitted ||
         failure == fs::Failure::kBadHandle;
}

}  // namespace

// In the order of arrival: a CANCEL that overtook its LOCK would leave that lock behind.
io::Task<LockResults> LockProgram::decide(rpc::Call& call, const LockArguments& request) {
  const access::Caller caller = access::caller_of(call);
  // From its arrival, since it may wait for its turn, for the file and for statd.
  std::optional<state::GracePeriod::Reclaim> reclaim;
  if (request.reclaim) reclaim = state_thread_.grace().admit_reclaim(caller.peer.host_text());
  const QueueKey key(caller.peer.host(), request.lock.process, request.lock.file);
  io::List<Turn>& queue = queues_[key];
  Turn turn;
  queue.push_back(turn);
  if (&queue.front() != &turn) co_await turn.wakeup.wait();

  const bool acquires =
      request.operation == Operation::kTest || request.operation == Operation::kLock;
  io::Task<LockResults> task =
      acquires ? acquire(caller, request, reclaim.has_value()) : give_up(caller, request);
  LockResults answer = co_await task;

  turn.unlink();
  if (queue.empty()) {
    queues_.erase(key);
  } else {
    queue.front().wakeup.notify();
  }
  co_return answer;
}

io::Task<LockResults> LockProgram::acquire(const access::Caller& caller,
                                           const LockArguments& request, bool admitted) {
  auto open = co_await open_patiently(caller, request);
  if (!open && request.reclaim) co_return refuse_reclaim(caller, open.error());
  if (!open) co_return LockResults{status_of_failure(open.error())};
  io::Fd fd = open->take_lock_descriptor();
  LockResults answer = co_await ask_manager(caller, request, std::move(fd), admitted);
  co_return answer;
}

// A client sends a reclaim only once, so the retries are made here.
io::Task<fs::Result<fs::OpenFile>> LockProgram::open_patiently(const access::Caller& caller,
                                                               const LockArguments& request) {
  const auto deadline = io::Clock::now() + reclaim_patience_;
  while (true) {
    auto open = co_await open_file(caller, request);
    const bool retries = request.reclaim && !open && open.error() == fs::Failure::kTryLater;
    if (!retries || io::Clock::now() >= deadline) co_return std::move(open);
    co_await io::sleep_for(kReclaimRetryInterval);
  }
}

// An exclusive lock needs permission to write, and any other to read or write.
io::Task<fs::Result<fs::OpenFile>> LockProgram::open_file(const access::Caller& caller,
                                                          const LockArguments& request) {
  using fs::DataAccess;
  const auto file = co_await files_.resolve(caller, request.lock.file);
  if (!file) co_return file.error();
  auto writable =
      co_await files_.open(*file, DataAccess::kWrite, DataAccess::kNone, fs::OpenFor::kLocks);
  if (writable || writable.error() == fs::Failure::kTryLater) co_return std::move(writable);
  auto readable =
      co_await files_.open(*file, DataAccess::kRead, DataAccess::kNone, fs::OpenFor::kLocks);
  const bool needs_write = request.operation == Operation::kLock && request.exclusive;
  if (!readable || !needs_write) co_return std::move(readable);
  io::Task<> closing =
      state_thread_.locks().close(request.lock.file, readable->take_lock_descriptor());
  co_await closing;
  co_return fs::Failure::kAccessDenied;
}

// This must work even if the file has been removed, or its mode changed, since it was locked.
io::Task<LockResults> LockProgram::give_up(const access::Caller& caller,
                                           const LockArguments& request) {
  const auto file = co_await files_.resolve(caller, request.lock.file);
  if (!file && is_refusal(file.error())) co_return LockResults{status_of_failure(file.error())};
  if (file) {
    const auto found = co_await files_.get_attributes(*file, fs::kBasicAttributes);
    if (!found && is_refusal(found.error()))
      co_return LockResults{status_of_failure(found.error())};
  }
  io::Fd none;
  LockResults answer = co_await ask_manager(caller, request, std::move(none), false);
  co_return answer;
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

}  // namespace nfs::v3::nlm
