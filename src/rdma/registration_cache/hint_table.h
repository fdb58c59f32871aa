// Remembers which entry served each start address, for lookups that take no lock.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <vector>

#include "rdma/registration_cache/entry.h"

namespace rdmapool::cache {

// A hint may be missing, wrong or out of date, so its user checks the entry.
//
// Threads: find() any; add() one at a time.
class HintTable {
 public:
  explicit HintTable(size_t max_entries)
      : sets_(std::bit_ceil(std::clamp(max_entries, kFewestEntries, kMostEntries)) /
              kEntriesPerSet),
        set_mask_(sets_.size() - 1) {}

  // The first hint for `address` that `accept` returns true for.
  template <class Accept>
  Entry* find(uintptr_t address, const Accept& accept) const noexcept {
    const uint64_t hash = scramble(address);
    const Set& set = sets_[set_index(hash)];
    for (uint64_t ways = set.ways_tagged(tag_of(hash)); ways != 0; ways &= ways - 1) {
      Entry* entry = set.entries[std::countr_zero(ways) / 8].load(std::memory_order_acquire);
      if (entry != nullptr && accept(*entry)) return entry;
    }
    return nullptr;
  }

  void add(uintptr_t address, Entry& entry) noexcept {
    const uint64_t hash = scramble(address);
    Set& set = sets_[set_index(hash)];
    const size_t way = way_to_replace(set);
    const uint64_t other_tags = set.tags.load() & ~(uint64_t{0xff} << (8 * way));
    set.entries[way] = &entry;
    set.tags = other_tags | (tag_of(hash) << (8 * way));
  }

 private:
  static constexpr size_t kFewestEntries = 1024;
  static constexpr size_t kMostEntries = 65536;
  static constexpr size_t kEntriesPerSet = 2;
  static constexpr size_t kWays = 7;

  // One byte of each hint's hash is kept beside it, so that a lookup seldom reads a wrong entry.
  struct alignas(kCacheLineBytes) Set {
    // The top bit of each byte of `tags` that equals `tag`, and rarely of one that does not.
    uint64_t ways_tagged(uint64_t tag) const noexcept {
      constexpr uint64_t kOneInEachWay = 0x0001'0101'0101'0101;
      const uint64_t difference = tags.load(std::memory_order_relaxed) ^ (tag * kOneInEachWay);
      return (difference - kOneInEachWay) & ~difference & (kOneInEachWay << 7);
    }

    std::atomic<uint64_t> tags = 0;
    std::array<std::atomic<Entry*>, kWays> entries{};
  };

  static uint64_t tag_of(uint64_t hash) noexcept { return hash >> 56; }
  size_t set_index(uint64_t hash) const noexcept { return (hash >> 32) & set_mask_; }

  size_t way_to_replace(const Set& set) noexcept {
    for (size_t way = 0; way < kWays; ++way) {
      const Entry* entry = set.entries[way].load();
      if (entry == nullptr || !entry->count.is_open()) return way;
    }
    return scramble(++replacements_) % kWays;
  }

  std::vector<Set> sets_;
  const size_t set_mask_;
  uint64_t replacements_ = 0;
};

}  // namespace rdmapool::cache
