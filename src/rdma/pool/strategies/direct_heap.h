// The direct strategy: each buffer has a region, and so a registration, of its own.
#pragma once

#include "rdma/pool/strategies/heap.h"

namespace rdmapool::detail {

class DirectHeap final : public Heap {
 public:
  explicit DirectHeap(FragmentStore& store) noexcept : store_(store) {}

  // The pool carves straight after it adds a region, for the shape that the region was planned for.
  Fragment* carve(Shape /*shape*/, Search /*search*/) noexcept override {
    return std::exchange(just_added_, nullptr);
  }
  void take_back(Fragment* /*fragment*/) noexcept override {}

  RegionPlan plan(Shape shape, size_t /*room_bytes*/) noexcept override {
    return {round_up(shape.bytes, system_page_bytes()), shape.alignment, /*single_use=*/true};
  }
  RegionPlan plan_ahead(size_t bytes) noexcept override { return plan({bytes, kPageBytes}, 0); }
  void add(Region& region) noexcept override { just_added_ = store_.span(region); }
  void remove(Region& region) noexcept override {
    if (just_added_ == region.lowest) just_added_ = nullptr;
    store_.recycle(region.lowest);
  }

  size_t largest_free_bytes() const noexcept override { return 0; }

 private:
  FragmentStore& store_;
  Fragment* just_added_ = nullptr;
};

}  // namespace rdmapool::detail
