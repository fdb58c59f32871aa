// The keys with the most load, out of any number, in fixed memory.
#pragma once

#include <array>
#include <concepts>
#include <span>
#include <vector>

#include "rpc/dispatch/load/load_table.h"

namespace rpc {

// A key may lie in one of four places. If all are taken it replaces the lightest, which is handed
// back. So a key never shows more than it had, and no load is lost.
//
// Threads: one at a time. Only the constructor allocates.
template <class Key>
class HeavyHitters {
 public:
  static constexpr size_t kMostEntries = 2048;

  struct Entry {
    uint64_t hash;
    Key key;
    Load load;
  };

  HeavyHitters() { entries_.reserve(kMostEntries); }

  // `like` compares equal to a Key, and makes one.
  template <class Like, std::invocable<const Entry&> OnDisplaced>
  void add(uint64_t hash, const Like& like, const Load& load, OnDisplaced on_displaced) {
    Entry* lightest = nullptr;
    for (uint16_t& place : sets_[hash >> (64 - kSetBits)]) {
      if (place == 0) {
        entries_.push_back({hash, Key(like), load});
        place = static_cast<uint16_t>(entries_.size());
        return;
      }
      Entry& entry = entries_[place - 1];
      if (entry.hash == hash && entry.key == like) {
        entry.load += load;
        return;
      }
      if (lightest == nullptr || entry.load.weight() < lightest->load.weight()) lightest = &entry;
    }
    on_displaced(*lightest);
    *lightest = {hash, Key(like), load};
  }

  std::span<const Entry> entries() const { return entries_; }

 private:
  static constexpr unsigned kSetBits = 9;
  static constexpr size_t kSets = size_t{1} << kSetBits;
  static constexpr size_t kWays = kMostEntries / kSets;

  std::array<std::array<uint16_t, kWays>, kSets> sets_{};  // Positions from 1; 0 is free.
  std::vector<Entry> entries_;
};

}  // namespace rpc
