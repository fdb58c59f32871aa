#include "rdma/pool/strategies/buddy_heap.h"

#include <algorithm>
#include <bit>

namespace rdmapool::detail {
namespace {

constexpr size_t kLargestBlockBytes = size_t{16} << 20;

bool is_oversize(Shape shape) noexcept {
  return shape.bytes > kLargestBlockBytes || shape.alignment > kHugePageBytes;
}

// A block is aligned to its size, up to a huge page.
size_t block_bytes(Shape shape) noexcept {
  return std::bit_ceil(std::max(shape.bytes, shape.alignment));
}

// The other half of `block`, if that is whole and free.
Fragment* free_buddy(const Fragment& block) noexcept {
  const auto offset = static_cast<size_t>(block.data - block.region->data());
  Fragment* buddy = (offset & block.bytes) == 0 ? block.above : block.below;
  return buddy != nullptr && buddy->is_free && buddy->bytes == block.bytes ? buddy : nullptr;
}

}  // namespace

BuddyHeap::BuddyHeap(size_t region_size, FragmentStore& store) noexcept
    : least_reservation_bytes_(std::bit_floor(region_size)), store_(store), oversize_(store) {}

Fragment* BuddyHeap::carve(Shape shape, Search search) noexcept {
  const bool oversize = is_oversize(shape);
  if (Fragment* own_region = oversize ? oversize_.carve(shape, search) : nullptr) return own_region;
  if (shape.alignment > kHugePageBytes) return nullptr;
  const size_t bytes = block_bytes(shape);
  Fragment* block = free_.find({bytes, kGranuleBytes}, search);
  if (block == nullptr || (oversize && !block->region->for_any_size)) return nullptr;
  free_.erase(block);
  while (block->bytes > bytes) free_.insert(store_.split(block, block->bytes / 2));
  return block;
}

void BuddyHeap::take_back(Fragment* block) noexcept {
  if (block->region->single_use) return;
  while (Fragment* buddy = free_buddy(*block)) {
    free_.erase(buddy);
    if (buddy == block->below) block = buddy;
    store_.absorb_above(block);
  }
  free_.insert(block);
}

RegionPlan BuddyHeap::plan(Shape shape, size_t room_bytes) noexcept {
  if (is_oversize(shape)) return oversize_.plan(shape, room_bytes);
  const size_t doubling = std::clamp(reserved_bytes_, kHugePageBytes, kLargestGrowthBytes);
  const size_t bytes = std::max({std::bit_floor(std::min(doubling, room_bytes)), block_bytes(shape),
                                 least_reservation_bytes_});
  return {bytes, std::min(bytes, kHugePageBytes)};
}

RegionPlan BuddyHeap::plan_ahead(size_t bytes) noexcept {
  bytes = std::max(std::bit_floor(bytes), least_reservation_bytes_);
  return {bytes, std::min(bytes, kHugePageBytes)};
}

void BuddyHeap::add(Region& region) noexcept {
  if (region.single_use) return oversize_.add(region);
  reserved_bytes_ += region.bytes();
  free_.insert(store_.span(region));
}

void BuddyHeap::remove(Region& region) noexcept {
  if (region.single_use) return oversize_.remove(region);
  reserved_bytes_ -= region.bytes();
  free_.erase(region.lowest);
  store_.recycle(region.lowest);
}

}  // namespace rdmapool::detail
