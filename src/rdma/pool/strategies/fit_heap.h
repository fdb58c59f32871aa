// The fit strategy: the smallest free fragment that fits is cut to size, and a freed fragment
// merges with its free neighbours in the same region.
//
// A region serves small, medium or large buffers, whichever took it when it was idle, and each kind
// grows by regions in proportion to itself. Mixed freely, small buffers would end up in every
// region, and keep them all from being released.
#pragma once

#include "rdma/pool/strategies/free_set.h"
#include "rdma/pool/strategies/heap.h"

namespace rdmapool::detail {

class FitHeap final : public Heap {
 public:
  FitHeap(size_t region_size, FragmentStore& store) noexcept
      : FitHeap(region_size, store, 2 * region_size) {}
  // A region of up to `minor_bytes` serves any kind, where nothing else fits.
  FitHeap(size_t region_size, FragmentStore& store, size_t minor_bytes) noexcept
      : region_size_(region_size), minor_bytes_(minor_bytes), store_(store) {}

  Fragment* carve(Shape shape, Search search) noexcept override;
  void take_back(Fragment* fragment) noexcept override;
  RegionPlan plan(Shape shape, size_t room_bytes) noexcept override;
  RegionPlan plan_ahead(size_t bytes) noexcept override;
  void add(Region& region) noexcept override;
  void remove(Region& region) noexcept override;
  size_t largest_free_bytes() const noexcept override;

 private:
  enum SizeKind : uint8_t { kSmall, kMedium, kLarge, kSizeKinds };

  struct Kind {
    FreeSet minor_gaps;
    FreeSet major_gaps;
    size_t busy_bytes = 0;
    size_t one_size_bytes = 0;  // The only size carved since a region was last begun, or 0.
  };

  SizeKind kind_of(Shape shape) const noexcept;
  FreeSet& gaps_in(const Region& region) noexcept;
  Fragment* find(Shape shape, SizeKind kind, Search search) noexcept;

  const size_t region_size_;
  const size_t minor_bytes_;
  FragmentStore& store_;
  Kind kinds_[kSizeKinds];
  FreeSet idle_;
  FreeSet ahead_;  // In regions that were made ahead of need, idle or not.
};

}  // namespace rdmapool::detail
