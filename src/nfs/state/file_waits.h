// The waits for one file, by owner and by range.
#pragma once

#include <set>

#include "nfs/state/lock_request.h"
#include "nfs/state/range_index.h"

namespace nfs::state {

// Until it has an offer, a wait stands in the queue of those for the very same range and mode. What
// stops one of them stops all but its own holder's, so a queue is judged as one, however long.
class FileWaits {
 public:
  using Queue = std::set<WaitId>;

  struct OwnersWaits {
    std::map<LockedRange, WaitId> by_lock;
    RangeIndex<WaitId> offers;
    uint32_t boot = kUnknownBoot;  // Each wait has this one, or an unknown one.
  };

  void add(WaitId id, const LockRequest& request);
  void note_boot(const LockRequest& request);
  void mark_offered(WaitId id, const LockRequest& request);
  void remove(WaitId id, const LockRequest& request, bool offered);

  const std::map<LockOwner, OwnersWaits>& owners() const { return owners_; }
  std::optional<WaitId> find(const LockOwner& owner, const LockedRange& lock) const;
  // Oldest first.
  std::vector<WaitId> waits_of(const LockOwner& owner) const;
  std::vector<WaitId> offers_to(const LockOwner& owner, ByteRange overlapping) const;

  // Null if it would be empty.
  const Queue* queue_for(const LockedRange& lock) const;
  // Calls `accepts(lock)` for each queue that `held` would be in the way of, until it gives true.
  template <class Predicate>
  bool any_queue_behind(const LockedRange& held, const Predicate& accepts) const {
    std::optional<LockMode> ignored;
    if (held.mode == LockMode::kShared) ignored = LockMode::kShared;
    return queued_.any_of(held.range, ignored, [&](ByteRange range, LockMode mode) {
      return accepts(LockedRange{range, mode});
    });
  }

  // The queues that only a local process held up when they were last tried.
  const std::set<LockedRange>& held_locally() const { return held_locally_; }
  void set_held_locally(const LockedRange& lock, bool is_held);

 private:
  void leave_queue(WaitId id, const LockedRange& lock);

  std::map<LockOwner, OwnersWaits> owners_;
  std::map<LockedRange, Queue> queues_;
  RangeIndex<LockMode> queued_;  // The keys of queues_.
  std::set<LockedRange> held_locally_;
};

}  // namespace nfs::state
