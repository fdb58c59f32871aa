#include "nfs/v3/nlm/lock_rules.h"

#include "io/log.h"
#include "nfs/v3/nlm/short_name.h"

namespace nfs::v3::nlm {
namespace {

using Outcome = state::LockTable::Outcome;

// As in Linux's server, the process number tells a client's owners apart, not the owner handle.
// A Linux client counts those numbers for each server address, and its reclaims carry state 0,
// which is state::kUnknownBoot.
state::LockRequest to_table(const Route& route, const LockArguments& request) {
  const WireLock& lock = request.lock;
  const bool to_end = lock.length == 0 || lock.length > state::ByteRange::kEnd - lock.offset;
  const state::ByteRange range{lock.offset,
                               to_end ? state::ByteRange::kEnd : lock.offset + lock.length - 1};
  return {lock.file,
          {route.peer.host_text(), short_name_of(lock.caller_name), lock.process,
           route.local.host_text()},
          {range, request.exclusive ? state::LockMode::kExclusive : state::LockMode::kShared},
          request.state};
}

// What a wait keeps for its GRANTED, which has a cookie and a caller's name of its own.
LockArguments kept_for_grant(const LockArguments& request) {
  const WireLock& lock = request.lock;
  return {.one_way = request.one_way,
          .by_datagram = request.by_datagram,
          .exclusive = request.exclusive,
          .lock = {{}, lock.file, lock.owner_handle, lock.process, lock.offset, lock.length}};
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
    case Outcome::kTryLater:  // NLM has no other way to ask for a repeat.
      return LockStatus::kGracePeriod;
    case Outcome::kFailed:
      break;
  }
  return LockStatus::kFailed;
}

}  // namespace

io::Task<LockResults> LockRules::decide(const Route& route, const LockArguments& request,
                                        io::Fd& fd, bool admitted) {
  if (request.lock.offset > state::ByteRange::kEnd) co_return LockResults{LockStatus::kTooBig};
  const state::LockRequest wanted = to_table(route, request);
  LockResults answer;
  if (request.operation == Operation::kUnlock) {
    io::Task<Outcome> unlocking = locks_.unlock(wanted);
    const Outcome outcome = co_await unlocking;
    answer.status = status_of(outcome);
  } else if (request.operation == Operation::kCancel) {
    answer.status = co_await cancel(wanted);
  } else if (const auto status = obstacle(request, wanted, admitted)) {
    answer.status = *status;
  } else if (request.operation == Operation::kTest) {
    answer = co_await test(wanted, fd);
  } else {
    answer.status = co_await lock(route, request, wanted, fd, admitted);
  }
  co_return answer;
}

// What keeps a TEST or LOCK from reaching the table.
std::optional<LockStatus> LockRules::obstacle(const LockArguments& request,
                                              const state::LockRequest& wanted,
                                              bool admitted) const {
  if (published_ == false) return LockStatus::kNoLocks;
  if (!request.reclaim) {
    return grace_.is_active() || !published_ ? std::optional(LockStatus::kGracePeriod)
                                             : std::nullopt;
  }
  if ((admitted && grace_.is_active()) || locks_.table().holds(wanted)) return std::nullopt;
  return LockStatus::kDenied;  // Somebody else may have had the lock meanwhile.
}

io::Task<LockResults> LockRules::test(const state::LockRequest& wanted, io::Fd& fd) {
  io::Task<state::LockAnswer> testing = locks_.test(wanted, std::move(fd));
  const state::LockAnswer answer = co_await testing;
  LockResults results;
  if (answer.conflict) {
    const state::ByteRange range = answer.conflict->lock.range;
    results.status = LockStatus::kDenied;
    results.holder_is_exclusive = answer.conflict->lock.mode == state::LockMode::kExclusive;
    results.holder.process = answer.conflict->process;
    results.holder.offset = range.first;
    results.holder.length = range.last == state::ByteRange::kEnd ? 0 : range.last - range.first + 1;
  }
  co_return results;
}

io::Task<LockStatus> LockRules::lock(const Route& route, const LockArguments& request,
                                     const state::LockRequest& wanted, io::Fd& fd, bool admitted) {
  if (request.monitored) {
    auto enrolling = clients_.enrol(route, request.lock.caller_name);
    const MonitoredClients::Standing standing = co_await enrolling;
    // A client that is refused a reclaim goes on as if it had the lock, so that needs no statd.
    if (standing != MonitoredClients::Standing::kWatched && !request.reclaim)
      co_return LockStatus::kNoLocks;
  }
  // The grace period does not wait for ever, and enrolling may have.
  if (const auto status = obstacle(request, wanted, admitted)) co_return *status;

  state::LockTable::OnOffer on_offer;
  if (request.block && !request.reclaim) {
    on_offer = [granter = granter_, route, waited = kept_for_grant(request)](state::WaitId id) {
      if (const auto alive = granter.lock()) alive->deliver(id, route, waited);
    };
  }
  io::Task<state::LockAnswer> locking = locks_.lock(wanted, std::move(fd), std::move(on_offer));
  const state::LockAnswer answer = co_await locking;
  if (answer.outcome == Outcome::kOverLimit) {
    io::log(io::LogLevel::kWarning,
            "a lock of {} is refused: it has too many locks or waiters, or too many files are "
            "locked; raise the limit on open files if they are all wanted",
            wanted.owner.client);
  }
  co_return status_of(answer.outcome);
}

// If the grant was quicker, a denial makes the client unlock.
io::Task<LockStatus> LockRules::cancel(const state::LockRequest& wanted) {
  io::Task<bool> cancelling = locks_.cancel(wanted);
  const bool cancelled = co_await cancelling;
  co_return cancelled || !locks_.table().holds(wanted) ? LockStatus::kGranted : LockStatus::kDenied;
}

}  // namespace nfs::v3::nlm
