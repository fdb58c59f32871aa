// Adding, limiting and removing partitions, and giving them the caller's memory.
#include <algorithm>
#include <cerrno>

#include "rdma/pool/errors.h"
#include "rdma/pool/pool_allocator.h"
#include "rdma/pool/regions/address_map.h"
#include "rdma/pool/strategies/fit_heap.h"

namespace rdmapool::detail {
namespace {

Result<void> check_pool_access(Access access) {
  if (auto valid = validate(access); !valid) return valid;
  if (!includes(access, Access::kZeroBased)) return {};
  return Error::fixed(EINVAL,
                      "a pool cannot use zero-based access, because its buffers are named by "
                      "their addresses; remove that flag, or use a MemoryRegion");
}

Result<void> check_caller_memory(const CallerMemory& memory) {
  const std::span<std::byte> range = memory.range;
  if (range.data() == nullptr || range.empty() || padding(range.data(), kPageBytes) != 0 ||
      (range.size() | memory.dma_buf_offset) % kPageBytes != 0 || !AddressMap::can_hold(range)) {
    return Error::fixed(EINVAL,
                        "the memory is not whole pages of this process's addresses; align its "
                        "address, length and offset to 4 KiB");
  }
  for (size_t offset = 0; offset < range.size(); offset += kPageBytes) {
    const Region* region = AddressMap::region_at(range.data() + offset);
    if (region != nullptr && !region->core->is_inherited()) {
      return Error::fixed(EEXIST, "some of the memory is in a pool already; give each page once");
    }
  }
  return {};
}

}  // namespace

Result<Partition> PoolCore::add_partition(Access access, const PartitionLimits& limits,
                                          RegionSource source) {
  if (is_inherited()) return pool_is_inherited();
  if (const auto valid = check_pool_access(access); !valid) return valid.error();
  Locked locked(*this);
  DeviceTurn turn(*this, locked);
  if (const auto supported = devices_.check_support(access); !supported) return supported.error();
  const size_t index =
      std::find(partitions_.begin(), partitions_.end(), nullptr) - partitions_.begin();
  if (index == kMaxPartitions) {
    return Error(ENOSPC, "a pool has at most " + std::to_string(kMaxPartitions) +
                             " partitions; share one, or use another pool");
  }
  // Only fit takes regions of any size, and is sure never to touch them.
  auto heap = source == RegionSource::kCaller
                  ? std::make_unique<FitHeap>(settings_.region_size, store_)
                  : make_heap(settings_, store_);
  if (!heap) return heap.error();
  std::unique_ptr<PartitionState>& state = owned_partitions_[index];
  if (!state) state.reset(new PartitionState{static_cast<Partition>(index)});
  state->has_dma_buf = false;
  state->access = access;
  state->source = source;
  state->heap = std::move(*heap);
  state->limits = {};
  partitions_[index].store(state.get(), std::memory_order_release);

  // One preallocated region could otherwise hold all the room that this partition needs.
  const size_t preallocated_bytes = regions_.tally().preallocated_bytes;
  regions_.release_idle([&](const Region& region) {
    return region.keep == Keep::kPreallocated && region.bytes() > cap_bytes_ / 2 &&
           region.bytes() > settings_.region_size && source == RegionSource::kPool;
  });
  const bool was_divided = regions_.tally().preallocated_bytes < preallocated_bytes;
  const auto limited = apply_limits(turn, *state, limits);
  if (!limited) drop_partition(*state);
  // Whatever of it is refused now is registered when it is needed.
  if (was_divided) static_cast<void>(grow_to_preallocate(turn));
  if (!limited) return limited.error();
  return state->id;
}

Result<void> PoolCore::set_limits(Partition id, const PartitionLimits& limits) {
  if (is_inherited()) return pool_is_inherited();
  Locked locked(*this);
  DeviceTurn turn(*this, locked);
  PartitionState* state = partition(id);
  if (state == nullptr) return no_such_partition();
  if (state->source == RegionSource::kCaller) {
    return Error::fixed(EINVAL, "the partition has only the caller's memory; use add_region");
  }
  return apply_limits(turn, *state, limits);
}

Result<void> PoolCore::apply_limits(DeviceTurn& turn, PartitionState& partition,
                                    const PartitionLimits& limits) {
  const size_t reserve_bytes =
      round_up(std::min(limits.reserve, SIZE_MAX / 2), partition.heap->plan_ahead(1).bytes);
  if (limits.max_size == 0 || reserve_bytes > limits.max_size) {
    return Error::fixed(EINVAL,
                        "the partition's max_size is 0, or less than its reserve in whole regions; "
                        "raise it, or give SIZE_MAX for no cap");
  }
  if (reserve_bytes != 0 && settings_.strategy == Strategy::kDirect) {
    return Error::fixed(EINVAL,
                        "strategy direct keeps no idle memory, so it cannot reserve any; set "
                        "reserve to 0 or choose another strategy");
  }

  const PartitionLimits old_limits = std::exchange(partition.limits, limits);
  const RegionTally& own = partition.tally;
  caches_.drain(reserve_bytes != own.reserved_bytes ? nullptr : &partition);
  regions_.keep_at_most(partition, Keep::kReserved, reserve_bytes);
  const size_t missing_bytes = left_of(reserve_bytes, own.reserved_bytes);
  Result<void> reserved;
  if (room_after_releasing(partition) >= missing_bytes) {
    reserved = grow_ahead(turn, partition, Keep::kReserved, missing_bytes);
  }
  if (reserved && own.reserved_bytes < reserve_bytes) {
    reserved = Error::fixed(ENOMEM,
                            "there is no room for the reserve beside the regions in use; lower "
                            "it, set it before allocating, or raise max_size");
  }
  if (!reserved) {
    partition.limits = old_limits;
    regions_.release_idle([&](const Region& region) {
      return region.owner == &partition && region.keep == Keep::kReserved &&
             own.reserved_bytes - region.bytes() >= old_limits.reserve;
    });
    return reserved;
  }
  regions_.release_idle([&](const Region& region) {
    return region.owner == &partition && is_spare(region) && own.capped_bytes() > limits.max_size;
  });
  return {};
}

Result<void> PoolCore::add_region(Partition id, const CallerMemory& memory) {
  if (is_inherited()) return pool_is_inherited();
  Locked locked(*this);
  DeviceTurn turn(*this, locked);
  PartitionState* state = partition(id);
  if (state == nullptr) return no_such_partition();
  if (state->source != RegionSource::kCaller) {
    return Error::fixed(EINVAL,
                        "the partition maps its own regions; use one from add_caller_partition");
  }
  if (auto valid = turn.unlocked([&] { return check_caller_memory(memory); }); !valid) return valid;
  const auto grown = grow(turn, *state, {.keep = Keep::kCallers}, &memory);
  if (!grown) return grown.error();
  if (memory.dma_buf >= 0) state->has_dma_buf = true;
  return {};
}

Result<void> PoolCore::remove_partition(Partition id) {
  if (is_inherited()) return pool_is_inherited();
  if (id == Partition{}) {
    return Error::fixed(EINVAL, "the first partition cannot be removed; destroy the pool instead");
  }
  Locked locked(*this);
  locked.wait_for_devices();
  PartitionState* state = partition(id);
  if (state == nullptr) return no_such_partition();
  caches_.drain(state);
  if (!state->waiters.empty() || regions_.has_lent(*state)) {
    return Error::fixed(
        EBUSY, "the partition has live buffers or waiters; free and cancel them all first");
  }
  drop_partition(*state);
  return {};
}

void PoolCore::drop_partition(PartitionState& partition) noexcept {
  regions_.release_idle([&](const Region& region) { return region.owner == &partition; });
  partitions_[static_cast<size_t>(partition.id)].store(nullptr, std::memory_order_release);
  partition.heap.reset();
}

}  // namespace rdmapool::detail
