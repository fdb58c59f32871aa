#include "nfs/v3/nlm/lock_rules.h"

#include "io/log.h"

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

io::Task<LockResults> LockRules::decide(const Route& route, const LockArguments& request,
                                        io::Fd fd) {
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
    answer = test(wanted, std::move(fd));
  } else {
    answer.status = co_await lock(route, request, wanted, std::move(fd));
  }
  co_return answer;
}

// What keeps a TEST or LOCK from reaching the table.
std::optional<LockStatus> LockRules::obstacle(const LockArguments& request,
                                              const state::LockRequest& wanted) {
  if (published_ == false) return LockStatus::kNoLocks;
  if (!request.reclaim) {
    return grace_.is_active() || !published_ ? std::optional(LockStatus::kGracePeriod)
                                             : std::nullopt;
  }
  if (grace_.may_reclaim(wanted.owner.client) || table_.holds(wanted)) return std::nullopt;
  return LockStatus::kDenied;  // Somebody else may have had the lock meanwhile.
}

LockResults LockRules::test(const state::LockRequest& wanted, io::Fd fd) {
  const auto conflict = table_.test(wanted, std::move(fd));
  if (!conflict) return {LockStatus::kGranted};
  const auto& [range, mode] = conflict->lock;
  return {LockStatus::kDenied,
          mode == state::LockMode::kExclusive,
          {.process = conflict->process,
           .offset = range.first,
           .length = range.last == state::ByteRange::kEnd ? 0 : range.last - range.first + 1}};
}

io::Task<LockStatus> LockRules::lock(const Route& route, const LockArguments& request,
                                     const state::LockRequest& wanted, io::Fd fd) {
  const MonitoredClients::Standing standing = co_await clients_.enrol(route);
  // A client that is refused a reclaim goes on as if it had the lock, so that needs no statd.
  if (standing != MonitoredClients::Standing::kWatched && !request.reclaim)
    co_return LockStatus::kNoLocks;

  state::LockTable::OnOffer on_offer;
  if (request.block && !request.reclaim) {
    on_offer = [granter = granter_, route, request](state::WaitId id) {
      io::Loop::current().post([granter, id, route, request] {
        if (const auto alive = granter.lock()) alive->deliver(id, route, request);
      });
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
LockStatus LockRules::cancel(const state::LockRequest& wanted) {
  return table_.cancel(wanted) || !table_.holds(wanted) ? LockStatus::kGranted
                                                        : LockStatus::kDenied;
}

}  // namespace nfs::v3::nlm
