// Free fragments, ordered by size: sixteen bins to each power of two, and two levels of bitmap to
// find the next bin that is not empty in constant time.
#pragma once

#include <rdmapool/detail/fast_path.h>

#include "rdma/pool/strategies/heap.h"

namespace rdmapool::detail {

class FreeSet {
 public:
  void insert(Fragment* fragment) noexcept;
  void erase(Fragment* fragment) noexcept;

  // A fragment from the smallest bin that has room for `shape`, the last freed first.
  Fragment* find(Shape shape, Search search) const noexcept;

  bool empty() const noexcept { return occupied_words_ == 0; }
  size_t largest_bytes() const noexcept;

 private:
  static constexpr size_t kSubBinBits = 4;
  static constexpr size_t kWordBits = 64;
  static constexpr size_t kBins = kWordBits << kSubBinBits;

  static size_t bin_of(size_t bytes) noexcept;
  // The first bin from `bin` on that has a fragment, or kBins.
  size_t next_occupied(size_t bin) const noexcept;

  uint64_t occupied_words_ = 0;
  uint64_t occupied_[kBins / kWordBits] = {};
  Fragment* bins_[kBins] = {};
};

}  // namespace rdmapool::detail
