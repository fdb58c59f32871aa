// A cache's entries: where they are stored, how they are found, and which is evicted next.
#pragma once

#include <rdmapool/access.h>
#include <rdmapool/keys.h>

#include <atomic>
#include <deque>
#include <memory>
#include <vector>

#include "rdma/cache/fork_witness.h"
#include "rdma/cache/interval_tree.h"
#include "rdma/cache/linked_queue.h"
#include "rdma/cache/unmap_monitor.h"

namespace rdmapool {
class MemoryRegion;
}

namespace rdmapool::cache {

class Core;

struct Entry : IntervalNode<Entry>, QueueNode<Entry> {
  enum class State : uint8_t {
    kPreparing,    // Its watch is being set up.
    kRegistering,  // In the table, so that invalidation finds it, but without keys yet.
    kCached,       // In the table, and can be hit.
    kDetached,     // Out of the table; it goes with its last lease.
  };

  bool in_table() const noexcept { return state == State::kRegistering || state == State::kCached; }

  bool serves(AddressRange wanted, Access wanted_access) const noexcept {
    return state == State::kCached && range.contains(wanted) &&
           (access == wanted_access || grants_more_than(wanted_access));
  }

  Access access = Access::kNone;
  State state = State::kDetached;
  bool single_use = false;  // Never part of a table; counts in `single_use_leases`, with no lock.
  ForkWitness origin;
  Keys keys;
  size_t leases = 0;
  size_t pinned_bytes = 0;
  Core* core = nullptr;
  std::atomic<size_t> single_use_leases = 0;
  std::shared_ptr<MemoryRegion> region;
  Watch watch;

 private:
  bool grants_more_than(Access wanted) const noexcept;
};

// Threads: one at a time.
// Ownership: entries stay at their address until the table is destroyed, recycled ones included.
class EntryTable {
 public:
  // A detached entry, or null if memory is short.
  Entry* allocate() noexcept;
  void recycle(Entry& entry) noexcept { spare_.push(entry); }

  // `entry` must be leased.
  void insert(Entry& entry) noexcept;
  void detach(Entry& entry) noexcept;

  Entry* find_serving(AddressRange range, Access access) noexcept {
    Entry*& hint = hints_[hint_index(range.begin)];
    if (hint != nullptr && hint->serves(range, access)) return hint;
    Entry* found = tree_.find_containing(
        range, [&](const Entry& entry) { return entry.serves(range, access); });
    if (found != nullptr) hint = found;
    return found;
  }
  Entry* find_overlapping(AddressRange range) const noexcept {
    return tree_.find_overlapping(range);
  }

  // Entries in the table are idle exactly while they have no lease.
  void add_lease(Entry& entry) noexcept {
    if (entry.leases++ == 0) leave_idle(entry);
  }
  void drop_lease(Entry& entry) noexcept {
    if (--entry.leases != 0 || !entry.in_table()) return;
    idle_.push(entry);
    ++idle_usage_.entries;
    idle_usage_.bytes += entry.pinned_bytes;
  }
  Entry* longest_idle() const noexcept { return idle_.first(); }

  struct Usage {
    size_t entries = 0;
    size_t bytes = 0;
  };
  Usage usage() const noexcept { return usage_; }
  Usage leased_usage() const noexcept {
    return {usage_.entries - idle_usage_.entries, usage_.bytes - idle_usage_.bytes};
  }

 private:
  static constexpr size_t kMinHints = 1024;
  static constexpr size_t kHintsPerEntry = 8;

  size_t hint_index(uintptr_t address) const noexcept {
    return (scramble(address) >> 32) & (hints_.size() - 1);
  }
  void leave_idle(Entry& entry) noexcept {
    idle_.erase(entry);
    --idle_usage_.entries;
    idle_usage_.bytes -= entry.pinned_bytes;
  }

  // The entry that last served each start address. Hints are checked on use, and never cleared.
  std::vector<Entry*> hints_ = std::vector<Entry*>(kMinHints);
  IntervalTree<Entry> tree_;
  LinkedQueue<Entry> idle_;
  Usage idle_usage_;
  Usage usage_;
  LinkedQueue<Entry> spare_;
  std::deque<Entry> storage_;
};

}  // namespace rdmapool::cache
