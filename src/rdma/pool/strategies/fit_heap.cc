#include "rdma/pool/strategies/fit_heap.h"

#include <algorithm>
#include <numeric>

namespace rdmapool::detail {
namespace {

// From the largest small buffer to region_size, and from that to the largest medium one. It is also
// how much larger than a buffer an idle region may be, for that buffer alone to take it.
constexpr size_t kKindRatio = 16;

bool spans_region(const Fragment& fragment) noexcept {
  return fragment.below == nullptr && fragment.above == nullptr;
}

Fragment* find_in(const FreeSet& set, Shape shape, Search search) noexcept {
  return set.empty() ? nullptr : set.find(shape, search);
}

}  // namespace

FitHeap::SizeKind FitHeap::kind_of(Shape shape) const noexcept {
  if (shape.bytes <= region_size_ / kKindRatio) return kSmall;
  return shape.bytes <= region_size_ * kKindRatio ? kMedium : kLarge;
}

FreeSet& FitHeap::gaps_in(const Region& region) noexcept {
  if (region.for_any_size) return ahead_;
  Kind& kind = kinds_[region.size_kind];
  return region.bytes() <= minor_bytes_ ? kind.minor_gaps : kind.major_gaps;
}

Fragment* FitHeap::find(Shape shape, SizeKind kind, Search search) noexcept {
  const Kind& own = kinds_[kind];
  for (const FreeSet* set : {&own.minor_gaps, &own.major_gaps, &std::as_const(ahead_)}) {
    if (Fragment* gap = find_in(*set, shape, search)) return gap;
  }
  if (search == Search::kGaps) return nullptr;
  Fragment* const idle = find_in(idle_, shape, search);
  const size_t fair_bytes = std::max({minor_bytes_, shape.bytes * kKindRatio, own.busy_bytes});
  if (idle != nullptr && idle->bytes <= fair_bytes) return idle;

  for (uint8_t other = kSmall; other < kSizeKinds; ++other) {
    if (other == kind) continue;
    if (Fragment* gap = find_in(kinds_[other].minor_gaps, shape, search)) return gap;
    if (other > kind && search != Search::kAnywhere) continue;
    if (Fragment* gap = find_in(kinds_[other].major_gaps, shape, search)) return gap;
  }
  return search == Search::kAnywhere ? idle : nullptr;
}

Fragment* FitHeap::carve(Shape shape, Search search) noexcept {
  const SizeKind kind = kind_of(shape);
  Fragment* fragment = find(shape, kind, search);
  if (fragment == nullptr) return nullptr;

  Region& region = *fragment->region;
  size_t& one_size_bytes = kinds_[kind].one_size_bytes;
  if (one_size_bytes != shape.bytes) one_size_bytes = spans_region(*fragment) ? shape.bytes : 0;
  if (spans_region(*fragment) && !region.for_any_size) {
    idle_.erase(fragment);
    region.size_kind = kind;
    kinds_[kind].busy_bytes += region.bytes();
  } else {
    gaps_in(region).erase(fragment);
  }
  FreeSet& gaps = gaps_in(region);
  size_t head_bytes = padding(fragment->data, shape.alignment);
  // Where the kinds share a region, small buffers gather at its top, and leave the rest whole.
  if (region.for_any_size && kind == kSmall) {
    head_bytes += (fragment->bytes - head_bytes - shape.bytes) & ~(shape.alignment - 1);
  }
  if (head_bytes != 0) {
    Fragment* head = fragment;
    fragment = store_.split(head, head_bytes);
    gaps.insert(head);
  }
  if (fragment->bytes > shape.bytes) gaps.insert(store_.split(fragment, shape.bytes));
  return fragment;
}

void FitHeap::take_back(Fragment* fragment) noexcept {
  const Region& region = *fragment->region;
  FreeSet& gaps = gaps_in(region);
  if (fragment->above != nullptr && fragment->above->is_free) {
    gaps.erase(fragment->above);
    store_.absorb_above(fragment);
  }
  if (fragment->below != nullptr && fragment->below->is_free) {
    fragment = fragment->below;
    gaps.erase(fragment);
    store_.absorb_above(fragment);
  }
  if (!spans_region(*fragment) || region.for_any_size) return gaps.insert(fragment);
  kinds_[region.size_kind].busy_bytes -= region.bytes();
  idle_.insert(fragment);
}

RegionPlan FitHeap::plan(Shape shape, size_t room_bytes) noexcept {
  constexpr size_t kStepsToDouble = 16;
  constexpr size_t kWasteShare = 8;
  const size_t least_bytes = round_up(shape.bytes, region_size_);
  const Kind& kind = kinds_[kind_of(shape)];
  const size_t busy_bytes = kind.busy_bytes;
  size_t step_bytes = busy_bytes / kStepsToDouble;
  const bool leaves_waste = least_bytes % shape.bytes > least_bytes / kWasteShare;
  if (leaves_waste && busy_bytes >= kWasteShare * region_size_) {
    // Other sizes fill what one leaves, so a mix needs less of a region to hide the waste.
    const size_t buffers = kind.one_size_bytes == shape.bytes ? kWasteShare : 3;
    step_bytes = std::max(step_bytes, std::min(busy_bytes / 2, buffers * shape.bytes));
  }
  step_bytes = std::min({step_bytes, room_bytes, kLargestGrowthBytes});

  // Whole huge pages if the step has room for one, and no more of them than whole buffers need.
  const size_t huge_bytes = std::lcm(region_size_, kHugePageBytes);
  const size_t unit = step_bytes >= huge_bytes ? huge_bytes : region_size_;
  const size_t buffers = step_bytes / unit * unit / shape.bytes;
  return {buffers > 1 ? round_up(buffers * shape.bytes, unit) : least_bytes, shape.alignment};
}

RegionPlan FitHeap::plan_ahead(size_t bytes) noexcept {
  return {std::max<size_t>(bytes / region_size_, 1) * region_size_, kPageBytes};
}

void FitHeap::add(Region& region) noexcept {
  (region.for_any_size ? ahead_ : idle_).insert(store_.span(region));
}

void FitHeap::remove(Region& region) noexcept {
  (region.for_any_size ? ahead_ : idle_).erase(region.lowest);
  store_.recycle(region.lowest);
}

size_t FitHeap::largest_free_bytes() const noexcept {
  size_t largest = std::max(idle_.largest_bytes(), ahead_.largest_bytes());
  for (const Kind& kind : kinds_) {
    largest = std::max({largest, kind.minor_gaps.largest_bytes(), kind.major_gaps.largest_bytes()});
  }
  return largest;
}

}  // namespace rdmapool::detail
