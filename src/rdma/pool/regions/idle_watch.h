// Bounds the idle memory that threads' caches can hide.
//
// A region whose buffers have all been freed into caches looks busy. Caches count nothing, so the
// pool makes sure of a region in one of two ways:
//   - It is closed to caching, so that each free reaches the pool.
//   - It has an anchor: a live buffer whose block has size class 0, so that its free does.
// Any other region is unwatched, and counts towards max_unused as if it were idle.
//
// Threads: under the pool's lock, but for the static methods.
#pragma once

#include "rdma/pool/regions/region.h"

namespace rdmapool::detail {

class IdleWatch {
 public:
  // Several, so that a region is seldom left with none before a freed one is handed out again.
  static constexpr uint32_t kAnchorsInRegion = 3;

  static bool lacks_anchors(const Region& region) noexcept {
    return region.anchors.load(std::memory_order_relaxed) < kAnchorsInRegion;
  }
  // False, with nothing changed, for a region's first or last anchor, which needs the lock.
  static bool try_add_anchor(Region& region) noexcept { return try_count(region, 1, +1); }
  static bool try_remove_anchor(Region& region) noexcept { return try_count(region, 2, -1); }

  void add_anchor(Region& region) noexcept {
    if (region.anchors.fetch_add(1, std::memory_order_relaxed) == 0) recount(region);
  }
  void remove_anchor(Region& region) noexcept {
    if (region.anchors.fetch_sub(1, std::memory_order_relaxed) == 1) recount(region);
  }

  void open(Region& region) noexcept {
    region.partition.store(region.owner, std::memory_order_relaxed);
    recount(region);
  }
  // Unless the region is idle, the caches must be drained next.
  void close(Region& region) noexcept {
    region.partition.store(&region, std::memory_order_relaxed);
    recount(region);
  }

  void recount(Region& region) noexcept {
    const bool unwatched = region.admits_caching() && region.keep == Keep::kNo &&
                           region.uncacheable_fragments == 0 &&
                           region.anchors.load(std::memory_order_relaxed) == 0;
    if (unwatched == region.is_unwatched) return;
    region.is_unwatched = unwatched;
    unwatched_bytes_ += unwatched ? region.bytes() : -region.bytes();
  }

  size_t unwatched_bytes() const noexcept { return unwatched_bytes_; }

 private:
  static bool try_count(Region& region, uint32_t least, int change) noexcept {
    uint32_t count = region.anchors.load(std::memory_order_relaxed);
    while (count >= least) {
      if (region.anchors.compare_exchange_weak(count, count + change, std::memory_order_relaxed)) {
        return true;
      }
    }
    return false;
  }

  size_t unwatched_bytes_ = 0;
};

}  // namespace rdmapool::detail
