// A cache's entries: where they are stored, how they are found, and which is evicted next.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "rdma/registration_cache/entry.h"
#include "rdma/registration_cache/hint_table.h"

namespace rdmapool::cache {

// Threads: hit_by_hint() and touch() any; the rest one at a time.
// Ownership: entries stay at their address until the table is destroyed, recycled ones included,
// so a hint that is out of date is still safe to follow.
class EntryTable {
 public:
  struct Usage {
    bool any() const noexcept { return entries != 0 || bytes != 0; }

    size_t entries = 0;
    size_t bytes = 0;
  };
  struct Totals {
    uint64_t hits = 0;
    uint64_t leases = 0;
  };

  explicit EntryTable(size_t max_entries) : hints_(max_entries) {}

  // Both return the entry with a new lease.
  Entry* hit_by_hint(AddressRange range, Access access) noexcept {
    return hints_.find(range.begin, [&](Entry& entry) { return entry.try_hit(range, access); });
  }
  Entry* hit_by_search(AddressRange range, Access access) noexcept;

  // Threads that race here may lose ticks, which only blurs the order of their entries.
  void touch(Entry& entry) noexcept {
    const uint64_t now = clock_.load(std::memory_order_relaxed);
    if (entry.last_used.load(std::memory_order_relaxed) == now) return;
    clock_.store(now + 1, std::memory_order_relaxed);
    entry.last_used.store(now + 1, std::memory_order_relaxed);
  }

  // A detached entry whose watch has it as cookie, or null if memory is short.
  Entry* allocate() noexcept;
  void recycle(Entry& entry) noexcept;

  // False if memory is short.
  bool insert(Entry& entry) noexcept;
  void open(Entry& entry, uintptr_t start_address) noexcept;
  // Any entry can be detached. Close it first.
  void detach(Entry& entry) noexcept;

  Entry* find_overlapping(AddressRange range) const noexcept {
    return tree_.find_overlapping(range);
  }
  template <class Visit>
  void for_each_overlapping(AddressRange range, const Visit& visit) const {
    tree_.for_each_overlapping(range, visit);
  }

  // Queues idle entries, least recently used first, and returns whether they add up to `wanted`.
  bool find_idle(Usage wanted, LinkedQueue<Entry>& found) noexcept;

  Usage usage() const noexcept { return usage_; }
  bool has_entries_outside() const noexcept { return allocated_ != usage_.entries; }
  // Visits every entry.
  Totals totals() const noexcept;

 private:
  // Keeps what hits read on few pages.
  struct Slab {
    static constexpr size_t kEntries = 128;
    std::array<Entry, kEntries> entries;
    std::array<Watch, kEntries> watches;
  };

  void add_slab();

  HintTable hints_;
  alignas(kCacheLineBytes) std::atomic<uint64_t> clock_ = 1;

  alignas(kCacheLineBytes) IntervalTree<Entry> tree_;
  UseOrder order_;
  Usage usage_;
  uint64_t openings_ = 0;
  size_t allocated_ = 0;
  LinkedQueue<Entry> spare_;
  std::vector<std::unique_ptr<Slab>> slabs_;
};

}  // namespace rdmapool::cache
