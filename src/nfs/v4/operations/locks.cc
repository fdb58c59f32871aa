// Byte-range locks, in the table that NFSv3's lock manager uses too (RFC 8881, 18.10 to 18.12).

#include "nfs/v4/clients/callbacks.h"
#include "nfs/v4/operations/handlers.h"
#include "nfs/v4/operations/recovery.h"

namespace nfs::v4 {
namespace {

using Outcome = state::LockTable::Outcome;

enum class LockType : uint32_t { kRead = 1, kWrite, kReadWaiting, kWriteWaiting };

LockType decode_lock_type(rpc::XdrReader& in) {
  const uint32_t type = in.u32_up_to(static_cast<uint32_t>(LockType::kWriteWaiting));
  if (type == 0) in.fail();
  return LockType{type};
}

Result<state::LockedRange> decode_range(rpc::XdrReader& in, LockType type) {
  const uint64_t offset = in.u64();
  const uint64_t length = in.u64();
  const bool is_to_end = length == UINT64_MAX;
  if (length == 0 || (!is_to_end && length > UINT64_MAX - offset)) return Status::kInvalid;
  if (offset > state::ByteRange::kEnd) return Status::kBadRange;
  const uint64_t last = is_to_end ? UINT64_MAX : offset + length - 1;
  const bool is_shared = type == LockType::kRead || type == LockType::kReadWaiting;
  return state::LockedRange{{offset, std::min(last, state::ByteRange::kEnd)},
                            is_shared ? state::LockMode::kShared : state::LockMode::kExclusive};
}

// Its client id is that of the session.
std::string_view decode_lock_owner(rpc::XdrReader& in) {
  in.u64();
  return in.string(kMaxOwnerBytes);
}

// Only the client's own owners are named. Another's client id would let it act as that client.
Status deny(Compound& compound, const state::LockConflict& conflict) {
  rpc::XdrWriter& out = compound.out;
  const state::ByteRange& range = conflict.lock.range;
  out.u64(range.first);
  out.u64(range.last == state::ByteRange::kEnd ? UINT64_MAX : range.last - range.first + 1);
  const bool is_shared = conflict.lock.mode == state::LockMode::kShared;
  out.u32(static_cast<uint32_t>(is_shared ? LockType::kRead : LockType::kWrite));
  const bool is_own = conflict.owner && conflict.owner->client == compound.client->lock_name;
  out.u64(is_own ? static_cast<uint64_t>(compound.client->id) : 0);
  out.string(is_own ? conflict.owner->name : "");
  return Status::kDenied;
}

Status status_of_answer(Compound& compound, const state::ClientLocks::Answer& answer,
                        const state::LockedRange& wanted) {
  switch (answer.outcome) {
    case Outcome::kGranted:
      return Status::kOk;
    case Outcome::kConflict:
    case Outcome::kWaiting:
      return deny(compound, answer.conflict.value_or(state::LockConflict{wanted}));
    case Outcome::kDeadlock:
      return Status::kDeadlock;
    case Outcome::kOverLimit:
      return Status::kNoSpace;
    case Outcome::kTryLater:
      return Status::kDelay;
    default:
      return Status::kIo;
  }
}

// The owner that asks for a lock, and what it has the file open as.
struct Locker {
  StateSerial serial{};
  std::string owner;
  OpenFileRef open;
  std::shared_ptr<std::monostate> keeps_from_being_freed;
};

fs::DataAccess access_for(state::LockMode mode) {
  return mode == state::LockMode::kExclusive ? fs::DataAccess::kWrite : fs::DataAccess::kNone;
}

Result<Locker> locker_of(Holdings& holdings, const Holding& lock, state::LockMode mode) {
  OpenFileRef open = holdings.find(lock.open)->file_for(access_for(mode));
  if (!open) return Status::kOpenMode;
  return Locker{lock.id.serial, lock.owner, std::move(open), lock.lock_calls};
}

Result<Locker> decode_new_locker(Compound& compound, state::LockMode mode) {
  compound.in.u32();
  const Stateid open_stateid = compound.decode_stateid(compound.current);
  compound.in.u32();
  const std::string_view owner = decode_lock_owner(compound.in);
  if (!compound.in.ok()) return Status::kBadXdr;
  auto charge = compound.shared.clients.charge(compound.client->who.address,
                                               {.bytes = Holding::kBytes + 4 * owner.size()});

  const fs::Handle& file = compound.current.handle;
  const Client::Locked state = compound.client->lock();
  const auto open = compound.check_own(state->holdings, open_stateid, Holding::Kind::kOpen);
  if (!open) return open.error();
  if (!(*open)->file_for(access_for(mode))) return Status::kOpenMode;
  Holding* lock = state->holdings.find(Holding::Kind::kLock, file, owner);
  if (lock == nullptr) {
    if (!charge) return Status::kNoSpace;
    lock = &state->holdings.add(Holding::Kind::kLock, file, owner, std::move(*charge));
    lock->lock_calls = std::make_shared<std::monostate>();
  }
  lock->open = open_stateid.serial;
  lock->touched = compound.now;
  return locker_of(state->holdings, *lock, mode);
}

Result<Locker> decode_known_locker(Compound& compound, state::LockMode mode) {
  const Stateid stateid = compound.decode_stateid(compound.current);
  compound.in.u32();
  if (!compound.in.ok()) return Status::kBadXdr;
  const Client::Locked state = compound.client->lock();
  const auto lock = compound.check_own(state->holdings, stateid, Holding::Kind::kLock);
  if (!lock) return lock.error();
  return locker_of(state->holdings, **lock, mode);
}

// The owner may have been closed while the table was at work, and must then be left with nothing.
Status finish_locking(Compound& compound, StateSerial serial, const state::LockRequest& request,
                      Status status) {
  const Client::Locked state = compound.client->lock();
  Holding* const lock = state->holdings.find(serial);
  if (lock == nullptr) {
    const bool has_successor =
        state->holdings.find(Holding::Kind::kLock, request.file, request.owner.name) != nullptr;
    if (!has_successor) compound.shared.locks.release_owner(request.file, request.owner);
    return Status::kBadStateid;
  }
  if (status != Status::kOk) return status;
  compound.current.stateid = lock->advance();
  compound.current.stateid.encode(compound.out);
  return Status::kOk;
}

io::Task<> tell_of_free_lock(std::weak_ptr<Client> waiter, std::string owner, fs::Handle file) {
  ClientRef client = waiter.lock();
  if (!client) co_return;
  auto sending = send_lock_notice(std::move(client), std::move(owner), file);
  co_await sending;
}

std::function<void()> notifier_for(Compound& compound, const state::LockRequest& request) {
  return [background = compound.shared.background, waiter = std::weak_ptr(compound.client),
          owner = request.owner.name, file = request.file] {
    background->start([waiter, owner, file] { return tell_of_free_lock(waiter, owner, file); });
  };
}

std::optional<Allowance::Charge> charge_descriptor(Compound& compound) {
  return compound.shared.lock_calls.take(compound.client->who.address.host(), {.opens = 1});
}

enum class Asking { kOnce, kWaiting, kReclaiming };

Handled take_lock(Compound& compound, const Locker& locker, const state::LockedRange& range,
                  Asking asking) {
  const auto admission = admit_state(compound, asking == Asking::kReclaiming);
  if (!admission) co_return admission.error();
  const auto descriptor = charge_descriptor(compound);
  if (!descriptor) co_return Status::kDelay;

  auto fd = co_await compound.files.open_for_locks(compound.current.file, *locker.open);
  if (!fd) co_return status_of(fd.error());
  if (asking == Asking::kReclaiming && !compound.shared.grace.is_active()) {
    auto closing = compound.shared.locks.close(compound.current.handle, std::move(*fd));
    co_await closing;
    co_return Status::kNoGrace;
  }
  const state::LockRequest request{compound.current.handle,
                                   compound.client->lock_owner(locker.owner), range};
  auto locking = compound.shared.locks.lock(
      request, std::move(*fd),
      asking == Asking::kWaiting ? notifier_for(compound, request) : nullptr);
  const auto answer = co_await locking;
  const Status status = status_of_answer(compound, answer, range);
  co_return finish_locking(compound, locker.serial, request, status);
}

// Linux makes up a new owner for each attempt.
void forget_if_refused(Compound& compound, StateSerial serial) {
  Dropped dropped;
  const Client::Locked state = compound.client->lock();
  const Holding* const lock = state->holdings.find(serial);
  if (lock == nullptr || !lock->is_unknown_to_client()) return;
  state->holdings.remove(serial, dropped);
  compound.shared.clients.release_locks(*compound.client, dropped);
}

}  // namespace

Handled handle_lock(Compound& compound) {
  rpc::XdrReader& in = compound.in;
  const LockType type = decode_lock_type(in);
  Asking asking = type >= LockType::kReadWaiting ? Asking::kWaiting : Asking::kOnce;
  if (in.boolean()) asking = Asking::kReclaiming;
  const auto range = decode_range(in, type);
  if (!range) co_return range.error();
  auto locker = in.boolean() ? decode_new_locker(compound, range->mode)
                             : decode_known_locker(compound, range->mode);
  if (!locker) co_return locker.error();

  const Status status = co_await take_lock(compound, *locker, *range, asking);
  locker->keeps_from_being_freed.reset();
  // A waiter's owner stays, so that CLOSE ends its wait.
  if (asking != Asking::kWaiting) forget_if_refused(compound, locker->serial);
  co_return status;
}

Handled handle_test_lock(Compound& compound) {
  const auto range = decode_range(compound.in, decode_lock_type(compound.in));
  const std::string_view owner = decode_lock_owner(compound.in);
  if (!compound.in.ok()) co_return Status::kBadXdr;
  if (!range) co_return range.error();
  if (compound.shared.grace.is_active()) co_return Status::kGrace;
  const auto descriptor = charge_descriptor(compound);
  if (!descriptor) co_return Status::kDelay;

  const Location& file = compound.current;
  OpenFileRef open =
      compound.client->lock()->holdings.any_open_of(file.handle, fs::DataAccess::kNone);
  if (!open) {
    auto brief = co_await compound.files.open(file.file, fs::DataAccess::kRead,
                                              fs::DataAccess::kNone, fs::OpenFor::kData);
    if (!brief) co_return status_of(brief.error());
    open = std::make_shared<const fs::OpenFile>(std::move(*brief));
  }
  auto fd = co_await compound.files.open_for_locks(file.file, *open);
  if (!fd) co_return status_of(fd.error());
  auto testing = compound.shared.locks.test(
      {file.handle, compound.client->lock_owner(owner), *range}, std::move(*fd));
  const auto answer = co_await testing;
  co_return status_of_answer(compound, answer, *range);
}

Handled handle_unlock(Compound& compound) {
  const LockType type = decode_lock_type(compound.in);
  compound.in.u32();
  const Stateid stateid = compound.decode_stateid(compound.current);
  const auto range = decode_range(compound.in, type);
  if (!compound.in.ok()) co_return Status::kBadXdr;
  if (!range) co_return range.error();

  state::LockRequest request{compound.current.handle, {}, *range};
  {
    const Client::Locked state = compound.client->lock();
    const auto lock = compound.check_own(state->holdings, stateid, Holding::Kind::kLock);
    if (!lock) co_return lock.error();
    request.owner = compound.client->lock_owner((*lock)->owner);
  }
  auto unlocking = compound.shared.locks.unlock(request);
  const Outcome outcome = co_await unlocking;
  const Status status = status_of_answer(compound, {outcome}, *range);
  co_return finish_locking(compound, stateid.serial, request, status);
}

}  // namespace nfs::v4
