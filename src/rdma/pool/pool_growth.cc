// Adding regions, which are mapped and registered without the pool's lock.
#include <algorithm>

#include "rdma/pool/errors.h"
#include "rdma/pool/pool_allocator.h"

namespace rdmapool::detail {
namespace {

// The most that io_uring takes, which may be attached once the region is in use.
constexpr size_t kLargestRegionAheadBytes = size_t{1} << 30;

}  // namespace

void PoolCore::Locked::wait_for_devices() noexcept {
  while (core_.devices_are_busy_) pthread_cond_wait(&core_.devices_are_free_, &core_.mutex_);
}

PoolCore::DeviceTurn::DeviceTurn(PoolCore& core, Locked& locked) noexcept : core_(core) {
  locked.wait_for_devices();
  core_.devices_are_busy_ = true;
}

PoolCore::DeviceTurn::~DeviceTurn() {
  core_.devices_are_busy_ = false;
  pthread_cond_broadcast(&core_.devices_are_free_);
}

size_t PoolCore::room_bytes(const PartitionState& partition) const noexcept {
  return std::min(left_of(cap_bytes_, regions_.tally().capped_bytes()),
                  left_of(partition.limits.max_size, partition.tally.capped_bytes()));
}

size_t PoolCore::room_after_releasing(const PartitionState& partition) const noexcept {
  const auto room = [](size_t cap, const RegionTally& tally) {
    return left_of(cap, tally.capped_bytes() - tally.spare_bytes);
  };
  return std::min(room(cap_bytes_, regions_.tally()),
                  room(partition.limits.max_size, partition.tally));
}

// Releases idle regions only if that makes enough room.
bool PoolCore::make_room(const PartitionState& partition, size_t bytes) noexcept {
  if (room_bytes(partition) >= bytes) return true;
  if (room_after_releasing(partition) < bytes) return false;
  regions_.release_idle([&](const Region& region) {
    return region.owner == &partition && is_spare(region) &&
           left_of(partition.limits.max_size, partition.tally.capped_bytes()) < bytes;
  });
  regions_.release_idle(
      [&](const Region& region) { return is_spare(region) && room_bytes(partition) < bytes; });
  return true;
}

// Whether no other partition's memory could help.
bool PoolCore::is_at_own_cap(const WantedBlock& wanted) noexcept {
  const PartitionState& partition = *wanted.partition;
  const size_t held_bytes = partition.tally.capped_bytes() - partition.tally.spare_bytes;
  return partition.source == RegionSource::kCaller ||
         partition.heap->plan(wanted.shape, 0).bytes >
             left_of(partition.limits.max_size, held_bytes);
}

Result<void> PoolCore::check_can_ever_fit(const WantedBlock& wanted) const noexcept {
  const PartitionState& partition = *wanted.partition;
  const size_t bytes = partition.heap->plan(wanted.shape, 0).bytes;
  const bool is_callers = partition.source == RegionSource::kCaller;
  const auto could_hold = [&](const Region& region) {
    const size_t needed_bytes = is_callers ? wanted.shape.bytes : bytes;
    return region.owner == &partition &&
           padding(region.data(), wanted.shape.alignment) + needed_bytes <= region.bytes();
  };
  if (std::ranges::any_of(regions_.kept(), could_hold)) return {};
  if (is_callers || bytes > left_of(partition.limits.max_size, partition.tally.reserved_bytes)) {
    return larger_than_partition();
  }
  if (bytes > left_of(cap_bytes_, regions_.tally().reserved_bytes)) return larger_than_pool();
  return {};
}

// The devices must be free. Failing that, it tries whatever else could make room.
Result<Block> PoolCore::obtain_by_growing(Locked& locked, const WantedBlock& wanted,
                                          bool may_take_room) noexcept {
  PartitionState& partition = *wanted.partition;
  const bool may_grow = may_take_room && partition.source == RegionSource::kPool;
  DeviceTurn turn(*this, locked);
  bool was_refused = false;
  if (may_grow) {
    // A region near max_unused could neither stay idle nor be cached. The last term keeps the
    // number of regions within a card's limit, whatever max_unused is.
    const size_t most_bytes =
        std::max({settings_.max_unused / 4, kHugePageBytes, regions_.tally().capped_bytes() / 64});
    auto grown = grow_for(turn, rounded(wanted), most_bytes);
    if (grown && grown->origin) return grown;
    was_refused = !grown;
  }

  caches_.drain(&partition);
  if (may_grow && (was_refused || !is_at_own_cap(wanted))) caches_.drain();
  const WantedBlock exact{&partition, wanted.shape, 0};
  const size_t least_bytes = partition.heap->plan(exact.shape, 0).bytes;
  const bool can_grow = may_grow && !was_refused && room_after_releasing(partition) >= least_bytes;
  const Search search = can_grow ? Search::kExhaustive : Search::kAnywhere;
  if (const Block block = regions_.lend(partition, exact.shape, 0, search); block.origin) {
    return block;
  }
  if (const auto fits = check_can_ever_fit(wanted); !fits) return fits.error();
  if (!may_grow) return Block{};
  if (was_refused) regions_.release_idle(is_spare);
  return grow_for(turn, exact, 0);
}

Result<Block> PoolCore::grow_for(DeviceTurn& turn, const WantedBlock& wanted,
                                 size_t most_bytes) noexcept {
  PartitionState& partition = *wanted.partition;
  const Shape shape = wanted.shape;
  if (!make_room(partition, partition.heap->plan(shape, 0).bytes)) return Block{};
  const RegionPlan plan = partition.heap->plan(shape, std::min(room_bytes(partition), most_bytes));
  const auto region = grow(turn, partition, plan);
  if (!region) return region.error();
  for (const Search search : {Search::kQuick, Search::kAnywhere}) {
    const Block block = regions_.lend(partition, shape, wanted.size_class, search);
    if (block.origin) return block;
  }
  // A single-use region that stayed would be carved for the next request, whatever its size.
  regions_.release(**region);
  return no_bookkeeping_memory();
}

Result<Region*> PoolCore::grow(DeviceTurn& turn, PartitionState& partition, RegionPlan plan,
                               const CallerMemory* memory) noexcept try {
  std::list<Region> fresh;
  const Access access = partition.access;
  const auto enrolled = turn.unlocked([&]() -> Result<void> {
    auto mapping = memory != nullptr ? Mapping::borrow(memory->range)
                                     : Mapping::create(plan.bytes, plan.alignment, settings_);
    if (!mapping) return mapping.error();
    Region& region = fresh.emplace_back(std::move(*mapping));
    region.core = this;
    region.owner = &partition;
    // The hugetlb flag is a promise to the device, so it goes only with regions that keep it.
    const bool is_hugetlb = region.mapping.pages() == PageKind::kHugetlb;
    region.access = is_hugetlb ? access : without(access, Access::kHugetlb);
    if (memory != nullptr && memory->dma_buf >= 0) {
      region.dma_buf = {memory->dma_buf, memory->dma_buf_offset};
    }
    region.single_use = plan.single_use;
    region.keep = plan.keep;
    region.for_any_size = plan.keep != Keep::kNo;
    auto result = devices_.enrol(region);
    if (!result) fresh.clear();
    return result;
  });
  if (!enrolled) return enrolled.error();
  Region* const region = &fresh.front();
  if (!regions_.add(fresh)) return no_bookkeeping_memory();
  return region;
} catch (const std::bad_alloc&) {
  return no_bookkeeping_memory();
}

// Adds `bytes` of kept memory, or as much as there is room for, in as few regions as may be.
Result<void> PoolCore::grow_ahead(DeviceTurn& turn, PartitionState& partition, Keep keep,
                                  size_t bytes) {
  // Other partitions can have preallocated memory only by whole regions, so there no region is over
  // half of the cap, and the rest is in small ones.
  constexpr size_t kPiecesOfCap = 16;
  const bool is_shared = keep == Keep::kPreallocated &&
                         std::any_of(partitions_.begin() + 1, partitions_.end(),
                                     [](const auto& state) { return state.load() != nullptr; });
  size_t most_bytes = kLargestRegionAheadBytes;
  const size_t unit = partition.heap->plan_ahead(1).bytes;
  for (size_t missing = round_up(bytes, unit); missing > 0;) {
    if (is_shared) {
      const size_t half_left = left_of(cap_bytes_ / 2, partition.tally.preallocated_bytes);
      most_bytes = std::min(most_bytes, std::max(half_left, cap_bytes_ / kPiecesOfCap));
    }
    // Preallocated memory is spare, but must not make way for more of itself.
    const size_t room =
        left_of(room_after_releasing(partition),
                keep == Keep::kPreallocated ? partition.tally.preallocated_bytes : 0);
    const size_t most_room = std::max(room, room_bytes(partition));
    RegionPlan plan = partition.heap->plan_ahead(std::min({missing, most_bytes, most_room}));
    if (plan.bytes > most_room) break;
    make_room(partition, plan.bytes);
    plan.keep = keep;
    if (const auto grown = grow(turn, partition, plan); grown) {
      missing = left_of(missing, plan.bytes);
    } else if (plan.bytes > std::max(kLargestGrowthBytes, unit)) {
      most_bytes = plan.bytes / 2;  // A device may have a lower limit.
    } else {
      return grown.error();
    }
  }
  return {};
}

}  // namespace rdmapool::detail
