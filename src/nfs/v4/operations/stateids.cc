// Giving up opens and delegations, and asking after stateids.

#include "nfs/numbers.h"
#include "nfs/v4/operations/handlers.h"
#include "nfs/v4/operations/open_arguments.h"

namespace nfs::v4 {
namespace {

Status give_up(Compound& compound, const Stateid& stateid, Holding::Kind kind) {
  if (!compound.in.ok()) return Status::kBadXdr;
  Dropped dropped;
  const Client::Locked state = compound.client->lock();
  const auto holding = compound.check_own(state->holdings, stateid, kind);
  if (!holding) return holding.error();
  state->holdings.remove(stateid.serial, dropped);
  compound.shared.clients.release_locks(*compound.client, dropped);
  return Status::kOk;
}

}  // namespace

Status handle_close(Compound& compound) {
  compound.in.u32();
  const Stateid stateid = compound.decode_stateid(compound.current);
  compound.current.stateid = kInvalidStateid;
  kInvalidStateid.encode(compound.out);
  return give_up(compound, stateid, Holding::Kind::kOpen);
}

Status handle_downgrade(Compound& compound) {
  rpc::XdrReader& in = compound.in;
  const Stateid stateid = compound.decode_stateid(compound.current);
  in.u32();
  const uint32_t access = in.u32();
  const std::optional<Share> wanted = share_of(access, in.u32());
  if (!wanted) return Status::kInvalid;
  if (!in.ok()) return Status::kBadXdr;

  std::vector<Holding::Part> parts;  // Those that go are closed after the lock.
  const Client::Locked state = compound.client->lock();
  const auto open = compound.check_own(state->holdings, stateid, Holding::Kind::kOpen);
  if (!open) return open.error();
  Share kept;
  for (const Holding::Part& part : (*open)->parts) {
    if ((part.share | *wanted) != *wanted) continue;
    parts.push_back(part);
    kept = kept | part.share;
  }
  if (kept != *wanted) return Status::kInvalid;
  (*open)->parts.swap(parts);
  compound.current.stateid = (*open)->advance();
  compound.current.stateid.encode(compound.out);
  return Status::kOk;
}

Status handle_return_delegation(Compound& compound) {
  return give_up(compound, compound.decode_stateid(compound.current), Holding::Kind::kDelegation);
}

Status handle_test_stateids(Compound& compound) {
  const uint32_t count = compound.in.u32();
  if (count > compound.in.remaining()) return Status::kBadXdr;
  const Status room = compound.check_room(kWordBytes + count * kWordBytes);
  if (room != Status::kOk) return room;

  compound.out.u32(count);
  const Client::Locked state = compound.client->lock();
  for (uint32_t i = 0; i < count; ++i) {
    const auto holding = state->holdings.check(Stateid::decode(compound.in));
    compound.out.u32(static_cast<uint32_t>(holding ? Status::kOk : holding.error()));
  }
  return Status::kOk;
}

Handled handle_free_stateid(Compound& compound) {
  const Stateid stateid = compound.decode_stateid(compound.current);
  if (!compound.in.ok()) co_return Status::kBadXdr;
  Client& client = *compound.client;
  std::optional<state::LockRequest> locker;
  Stateid as_asked;
  {
    const Client::Locked state = client.lock();
    const auto holding = state->holdings.check(stateid);
    if (!holding && holding.error() != Status::kDelegationRevoked) co_return holding.error();
    if (holding && (*holding)->kind != Holding::Kind::kLock) co_return Status::kLocksHeld;
    if (holding) {
      locker = {(*holding)->file, client.lock_owner((*holding)->owner)};
      as_asked = (*holding)->id;
    }
  }
  if (locker) {
    auto asking = compound.shared.locks.holds_any(locker->file, locker->owner);
    const bool holds_locks = co_await asking;
    if (holds_locks) co_return Status::kLocksHeld;
  }
  Dropped dropped;
  const Client::Locked state = client.lock();
  // Linux does not wait for this call before it locks again under the same owner's name.
  const Holding* const lock = locker ? state->holdings.find(stateid.serial) : nullptr;
  if (lock != nullptr && (lock->id != as_asked || lock->lock_calls.use_count() > 1)) {
    co_return Status::kLocksHeld;
  }
  state->holdings.remove(stateid.serial, dropped);
  compound.shared.clients.release_locks(client, dropped);
  co_return Status::kOk;
}

}  // namespace nfs::v4
