// The records that describe fragments, kept outside registered memory, and the two operations on
// a region's chain of them.
//
// Threads: under the pool's lock.
#pragma once

#include <rdmapool/detail/fast_path.h>

#include "rdma/pool/regions/region.h"

namespace rdmapool::detail {

class FragmentStore {
 public:
  FragmentStore() = default;
  FragmentStore(const FragmentStore&) = delete;
  FragmentStore& operator=(const FragmentStore&) = delete;
  ~FragmentStore();

  // Makes sure of the records for one allocation, so that the methods below cannot fail.
  bool reserve() noexcept { return spare_ >= kMostForOneAllocation || add_chunk(); }

  Fragment* make(Region* region, std::byte* data, size_t bytes) noexcept;
  void recycle(Fragment* fragment) noexcept;

  // The one fragment of a new region.
  Fragment* span(Region& region) noexcept {
    return region.lowest = make(&region, region.data(), region.bytes());
  }
  // Cuts `fragment` down to `bytes`, and returns the rest.
  Fragment* split(Fragment* fragment, size_t bytes) noexcept;
  // Extends `fragment` over the one above it.
  void absorb_above(Fragment* fragment) noexcept;

 private:
  static constexpr size_t kMostForOneAllocation = 64;
  static constexpr size_t kChunkRecords = 4096;
  static constexpr size_t kChunkBytes = kChunkRecords * sizeof(Fragment);

  bool add_chunk() noexcept;

  Fragment* chunks_ = nullptr;  // A chunk's first record links to the chunk before.
  size_t used_in_chunk_ = kChunkRecords;
  Fragment* recycled_ = nullptr;
  size_t spare_ = 0;
};

}  // namespace rdmapool::detail
