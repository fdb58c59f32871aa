// The fit strategy: the smallest free fragment that fits is cut to size, and a freed fragment
// merges with its free neighbours in the same region.
//
// A region serves small or large buffers, whichever took it when it was idle, and the other kind
// only when nothing else fits. Mixed freely, small buffers end up in every region, and leave none
// whole for a large one.
#pragma once

#include "rdma/pool/strategies/free_set.h"
#include "rdma/pool/strategies/heap.h"

namespace rdmapool::detail {

class FitHeap final : public Heap {
 public:
  FitHeap(size_t region_size, FragmentStore& store) noexcept
      : region_size_(region_size), store_(store) {}

  Fragment* carve(Shape shape, Search search) noexcept override;
  void take_back(Fragment* fragment) noexcept override;
  RegionPlan plan(Shape shape, size_t room_bytes) noexcept override;
  void add(Region& region) noexcept override;
  void remove(Region& region) noexcept override;
  size_t largest_free_bytes() const noexcept override;

 private:
  FreeSet& gaps_in(const Region& region) noexcept;

  const size_t region_size_;
  FragmentStore& store_;
  FreeSet idle_;
  FreeSet small_gaps_;
  FreeSet large_gaps_;
};

}  // namespace rdmapool::detail
