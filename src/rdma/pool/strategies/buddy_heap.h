// The buddy strategy: blocks are powers of two, halved to size and merged with their other half.
// Each reservation doubles the heap. What is too large for a block gets a region of its own.
#pragma once

#include "rdma/pool/strategies/direct_heap.h"
#include "rdma/pool/strategies/free_set.h"
#include "rdma/pool/strategies/heap.h"

namespace rdmapool::detail {

class BuddyHeap final : public Heap {
 public:
  BuddyHeap(size_t region_size, FragmentStore& store) noexcept;

  Fragment* carve(Shape shape, Search search) noexcept override;
  void take_back(Fragment* fragment) noexcept override;
  RegionPlan plan(Shape shape, size_t room_bytes) noexcept override;
  RegionPlan plan_ahead(size_t bytes) noexcept override;
  void add(Region& region) noexcept override;
  void remove(Region& region) noexcept override;
  size_t largest_free_bytes() const noexcept override { return free_.largest_bytes(); }

 private:
  const size_t least_reservation_bytes_;
  FragmentStore& store_;
  FreeSet free_;
  DirectHeap oversize_;
  size_t reserved_bytes_ = 0;
};

}  // namespace rdmapool::detail
