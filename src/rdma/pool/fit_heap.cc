#include "rdma/pool/fit_heap.h"

namespace rdmapool::detail {

Fragment* FitHeap::carve(Shape shape, Search search) noexcept {
  Fragment* fragment = free_.find(shape, search);
  if (fragment == nullptr) return nullptr;
  free_.erase(fragment);
  if (const size_t head_bytes = padding(fragment->data, shape.alignment); head_bytes != 0) {
    Fragment* head = fragment;
    fragment = store_.split(head, head_bytes);
    free_.insert(head);
  }
  if (fragment->bytes > shape.bytes) free_.insert(store_.split(fragment, shape.bytes));
  return fragment;
}

void FitHeap::take_back(Fragment* fragment) noexcept {
  if (fragment->above != nullptr && fragment->above->is_free) {
    free_.erase(fragment->above);
    store_.absorb_above(fragment);
  }
  if (fragment->below != nullptr && fragment->below->is_free) {
    fragment = fragment->below;
    free_.erase(fragment);
    store_.absorb_above(fragment);
  }
  free_.insert(fragment);
}

RegionPlan FitHeap::plan(Shape shape, size_t /*room_bytes*/) noexcept {
  return {round_up(shape.bytes, region_size_), shape.alignment};
}

void FitHeap::add(Region& region) noexcept { free_.insert(store_.span(region)); }

void FitHeap::remove(Region& region) noexcept {
  free_.erase(region.lowest);
  store_.recycle(region.lowest);
}

}  // namespace rdmapool::detail
