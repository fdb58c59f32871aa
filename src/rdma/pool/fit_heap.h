// The fit strategy: the smallest free fragment that fits is cut to size, and a freed fragment
// merges with its free neighbours in the same region.
#pragma once

#include "rdma/pool/free_set.h"
#include "rdma/pool/heap.h"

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
  size_t largest_free_bytes() const noexcept override { return free_.largest_bytes(); }

 private:
  const size_t region_size_;
  FragmentStore& store_;
  FreeSet free_;
};

}  // namespace rdmapool::detail
