#include "rdma/pool/strategies/fit_heap.h"

#include <algorithm>

namespace rdmapool::detail {

FreeSet& FitHeap::gaps_in(const Region& region) noexcept {
  return region.for_small ? small_gaps_ : large_gaps_;
}

Fragment* FitHeap::carve(Shape shape, Search search) noexcept {
  constexpr size_t kSmallInRegion = 16;
  const bool small = shape.bytes <= region_size_ / kSmallInRegion;
  FreeSet* source = nullptr;
  Fragment* fragment = nullptr;
  for (FreeSet* set :
       {small ? &small_gaps_ : &large_gaps_, &idle_, small ? &large_gaps_ : &small_gaps_}) {
    source = set;
    fragment = set->find(shape, search);
    if (fragment != nullptr) break;
  }
  if (fragment == nullptr) return nullptr;

  source->erase(fragment);
  if (source == &idle_) fragment->region->for_small = small;
  FreeSet& gaps = gaps_in(*fragment->region);
  if (const size_t head_bytes = padding(fragment->data, shape.alignment); head_bytes != 0) {
    Fragment* head = fragment;
    fragment = store_.split(head, head_bytes);
    gaps.insert(head);
  }
  if (fragment->bytes > shape.bytes) gaps.insert(store_.split(fragment, shape.bytes));
  return fragment;
}

void FitHeap::take_back(Fragment* fragment) noexcept {
  FreeSet& gaps = gaps_in(*fragment->region);
  if (fragment->above != nullptr && fragment->above->is_free) {
    gaps.erase(fragment->above);
    store_.absorb_above(fragment);
  }
  if (fragment->below != nullptr && fragment->below->is_free) {
    fragment = fragment->below;
    gaps.erase(fragment);
    store_.absorb_above(fragment);
  }
  const bool whole_region = fragment->below == nullptr && fragment->above == nullptr;
  (whole_region ? idle_ : gaps).insert(fragment);
}

RegionPlan FitHeap::plan(Shape shape, size_t /*room_bytes*/) noexcept {
  return {round_up(shape.bytes, region_size_), shape.alignment};
}

void FitHeap::add(Region& region) noexcept { idle_.insert(store_.span(region)); }

void FitHeap::remove(Region& region) noexcept {
  idle_.erase(region.lowest);
  store_.recycle(region.lowest);
}

size_t FitHeap::largest_free_bytes() const noexcept {
  return std::max(
      {idle_.largest_bytes(), small_gaps_.largest_bytes(), large_gaps_.largest_bytes()});
}

}  // namespace rdmapool::detail
