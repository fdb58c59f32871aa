// Whether a new wait would close a cycle of owners.
#include "nfs/state/lock_table.h"

namespace nfs::state {

// One search, in one direction, that gives up after a number of steps. It follows each owner and
// each queue once.
class LockTable::DeadlockSearch {
 public:
  DeadlockSearch(const LockTable& table, const LockRequest& request, size_t steps)
      : table_(table), request_(request), steps_left_(steps) {}

  // Whether those in the way wait, however indirectly, for the one who asks. None: it gave up.
  std::optional<bool> through_holders() {
    bool stopped = reach_holders(request_);
    while (!stopped && !pending_.empty()) stopped = follow_waits_of(take_pending());
    return verdict();
  }

  // Whether those who wait for the one who asks, however indirectly, are in its way.
  std::optional<bool> through_waiters() {
    bool stopped = follow_locks_of(request_.owner);
    while (!stopped && !pending_.empty()) stopped = follow_locks_of(take_pending());
    return verdict();
  }

 private:
  std::optional<bool> verdict() const {
    return found_ || steps_left_ > 0 ? std::optional(found_) : std::nullopt;
  }

  const LockOwner& take_pending() {
    const LockOwner& owner = *pending_.back();
    pending_.pop_back();
    return owner;
  }

  void reach(const LockOwner& owner) {
    const LockOwner* known = &table_.owners_.find(owner)->first;
    if (seen_owners_.insert(known).second) pending_.push_back(known);
  }

  // This and the following give true when the search is to stop.
  bool step() {
    ++entries_visited;
    return found_ || --steps_left_ == 0;
  }

  bool reach_holders(const LockRequest& wanted) {
    const auto visit = [&](const LockOwner& holder, const LockedRange&) {
      found_ = holder == request_.owner;
      reach(holder);
      return step();
    };
    return table_.files_.at(wanted.file).locks.any_in_the_way(&wanted.owner, wanted.lock, visit);
  }

  bool follow_waits_of(const LockOwner& owner) {
    for (const WaitId id : table_.owners_.at(owner).waits) {
      if (step()) return true;
      const Wait& wait = table_.waits_.at(id);
      if (wait.offered) continue;
      const auto* queue = table_.files_.at(wait.request.file).waits.queue_for(wait.request.lock);
      if (seen_queues_.insert(queue).second && reach_holders(wait.request)) return true;
    }
    return false;
  }

  bool reach_waiters(const FileWaits::Queue& queue) {
    if (!seen_queues_.insert(&queue).second) return false;
    const LockedFile& wanted_file = table_.files_.at(request_.file).locks;
    for (const WaitId id : queue) {
      const LockOwner& waiter = table_.waits_.at(id).request.owner;
      if (waiter != request_.owner) {
        found_ = wanted_file.ranges_of(waiter).conflict_with(request_.lock).has_value();
        reach(waiter);
      }
      if (step()) return true;
    }
    return false;
  }

  bool follow_locks_of(const LockOwner& owner) {
    const auto known = table_.owners_.find(owner);
    if (known == table_.owners_.end()) return false;
    for (const fs::Handle& handle : known->second.files) {
      const File& file = table_.files_.at(handle);
      const auto visit = [&](const LockedRange& wanted) {
        return step() || reach_waiters(*file.waits.queue_for(wanted));
      };
      for (const auto& [last, held] : file.locks.ranges_of(owner).all()) {
        if (step() || file.waits.any_queue_behind(held, visit)) return true;
      }
    }
    return false;
  }

  const LockTable& table_;
  const LockRequest& request_;
  size_t steps_left_;
  bool found_ = false;
  std::vector<const LockOwner*> pending_;
  std::set<const LockOwner*> seen_owners_;
  std::set<const FileWaits::Queue*> seen_queues_;
};

// Either direction gives the answer, and either may have thousands of owners where the other has
// none. Taking turns, with twice the steps each time, costs a few times what the shorter one does.
bool LockTable::would_deadlock(const LockRequest& request) const {
  for (size_t steps = 4;; steps *= 2) {
    if (const auto found = DeadlockSearch(*this, request, steps).through_waiters()) return *found;
    if (const auto found = DeadlockSearch(*this, request, steps).through_holders()) return *found;
  }
}

}  // namespace nfs::state
