// SHARE and UNSHARE, which Windows sends as it opens and closes a file.
#include "io/log.h"
#include "nfs/v3/nlm/program.h"
#include "nfs/v3/nlm/short_name.h"

namespace nfs::v3::nlm {
namespace {

ShareTable::Key key_of(const ShareArguments& request) {
  return {request.file, short_name_of(request.owner_handle)};
}

}  // namespace

io::Task<LockStatus> LockProgram::share(rpc::Call& call, const ShareArguments& request) {
  const access::Caller caller = access::caller_of(call, access::Exemption::kAnywhere);
  state::GracePeriod& grace = state_thread_.grace();
  std::optional<state::GracePeriod::Reclaim> reclaim;
  if (request.reclaim) reclaim = grace.admit_reclaim(caller.peer.host_text());
  if (!reclaim && grace.is_active()) co_return LockStatus::kGracePeriod;
  Turn turn(queues_, {caller.peer.host(), 0, request.file});
  co_await turn.wait();

  // A program's open waits for this answer, so a delegation that is on its way back must not fail
  // it.
  const auto deadline = io::Clock::now() + patience_;
  while (true) {
    const auto shared = co_await try_to_share(caller, request);
    if (shared) co_return LockStatus::kGranted;
    if (shared.error() == fs::Failure::kNoSpace) {
      io::log(io::LogLevel::kWarning,
              "{} cannot open a file: it has too many shares, or all clients have; raise the limit "
              "on open files",
              caller.peer.host_text());
      co_return LockStatus::kNoLocks;
    }
    const bool retries = shared.error() == fs::Failure::kTryLater && !call.connection().is_closed();
    if (!retries || io::Clock::now() >= deadline) co_return status_of_failure(shared.error());
    co_await io::sleep_for(kRetryInterval);
  }
}

// As in Linux's server, an owner's second share of a file replaces its first.
io::Task<fs::Result<void>> LockProgram::try_to_share(const access::Caller& caller,
                                                     const ShareArguments& request) {
  using fs::DataAccess;
  const auto resolved = co_await files_.resolve(caller, request.file);
  if (!resolved) co_return resolved.error();
  const fs::FileRef& file = *resolved;
  // To deny others anything, it must at least be allowed to read.
  const bool only_denies = request.access == DataAccess::kNone && request.deny != DataAccess::kNone;
  const DataAccess needed = only_denies ? DataAccess::kRead : request.access;
  auto opened = co_await files_.open(file, needed, DataAccess::kNone, fs::OpenFor::kShare);
  if (!opened) co_return opened.error();
  const ShareTable::Reserve reserve = [&](fs::OpenFile& open) {
    return files_.reserve_share(file, open, request.access, request.deny);
  };
  co_return shares_.set(caller.peer, key_of(request), std::move(*opened), reserve);
}

io::Task<LockStatus> LockProgram::unshare(rpc::Call& call, const ShareArguments& request) {
  const access::Caller caller = access::caller_of(call, access::Exemption::kAnywhere);
  Turn turn(queues_, {caller.peer.host(), 0, request.file});
  co_await turn.wait();
  const std::optional<LockStatus> objection = co_await objection_to(caller, request.file);
  if (objection) co_return *objection;
  shares_.remove(caller.peer.host(), key_of(request));
  co_return LockStatus::kGranted;
}

}  // namespace nfs::v3::nlm
