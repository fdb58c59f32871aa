// The pool's devices and settings, and what it reports.
#include <algorithm>
#include <cerrno>

#include "rdma/pool/errors.h"
#include "rdma/pool/pool_allocator.h"

namespace rdmapool::detail {

void PoolCore::resolve_cap(unsigned lock_charges) noexcept {
  // A device may attach at any time, so a pool with none keeps within the lock limit too.
  cap_bytes_ = resolve_max_size(settings_, std::max(lock_charges, 1U), limits_);
}

Result<DeviceId> PoolCore::attach(const std::shared_ptr<Registrar>& registrar) {
  if (is_inherited()) return pool_is_inherited();
  if (!registrar) return Error::fixed(EINVAL, "the registrar is null; pass one");
  Locked locked(*this);
  DeviceTurn turn(*this, locked);
  for (const PartitionState* state : partitions_) {
    if (state == nullptr) continue;
    if (const auto supported = registrar->supports(state->access); !supported) {
      return supported.error();
    }
  }
  const size_t old_cap_bytes = cap_bytes_;
  const size_t preallocated_bytes = regions_.tally().preallocated_bytes;
  resolve_cap(devices_.lock_charges() + registrar->lock_charges());
  enforce_limits();
  const auto try_attaching = [&] { return devices_.attach(registrar); };
  auto device = turn.unlocked(try_attaching);
  // A device may also refuse a preallocated region for its size alone.
  const bool has_large_region = preallocated_bytes > kLargestGrowthBytes;
  if (!device && (device.error().code() == ENOMEM || has_large_region)) {
    caches_.drain();
    regions_.release_idle(is_spare);
    device = turn.unlocked(try_attaching);
  }
  if (!device) cap_bytes_ = old_cap_bytes;
  if (cap_bytes_ < old_cap_bytes) caches_.drain();
  // Whatever of it is refused now is registered when it is needed.
  if (regions_.tally().preallocated_bytes < preallocated_bytes) {
    static_cast<void>(grow_to_preallocate(turn));
  }
  return device;
}

void PoolCore::detach(DeviceId device) noexcept {
  if (is_inherited()) return;
  std::shared_ptr<Registrar> destroyed_after_unlocking;
  Locked locked(*this);
  DeviceTurn turn(*this, locked);
  destroyed_after_unlocking = turn.unlocked([&] { return devices_.detach(device); });
  regions_.release_idle(
      [](const Region& region) { return is_spare(region) && region.has_stray_key; });
  resolve_cap(devices_.lock_charges());
}

Result<void> PoolCore::preallocate() {
  Locked locked(*this);
  DeviceTurn turn(*this, locked);
  if (auto fits = check_preallocate_fits(); !fits) return fits;
  return grow_to_preallocate(turn);
}

Result<void> PoolCore::check_preallocate_fits() const {
  if (settings_.preallocate <= cap_bytes_) return {};
  return Error(ENOMEM, "preallocate (" + format_size(settings_.preallocate) +
                           ") is more than max_size = auto allows (" + format_size(cap_bytes_) +
                           "); lower it, or raise RLIMIT_MEMLOCK (ulimit -l)");
}

// After a refusal it keeps no more than it had.
Result<void> PoolCore::grow_to_preallocate(DeviceTurn& turn) {
  const RegionTally& tally = regions_.tally();
  const size_t had_bytes = tally.preallocated_bytes;
  if (had_bytes >= settings_.preallocate) return {};
  const uint64_t registrations = regions_.stats().registrations;
  auto grown = grow_ahead(turn, *partition(Partition{}), Keep::kPreallocated,
                          settings_.preallocate - had_bytes);
  if (grown) return {};
  regions_.release_idle([&](const Region& region) {
    return region.keep == Keep::kPreallocated && region.serial > registrations;
  });
  return grown;
}

Result<void> PoolCore::reconfigure(const PoolSettings& settings) {
  if (is_inherited()) return pool_is_inherited();
  if (auto valid = validate(settings); !valid) return valid;
  const MemoryLimits limits = memory_limits();
  Locked locked(*this);
  DeviceTurn turn(*this, locked);
  if (settings.strategy != settings_.strategy || settings.region_size != settings_.region_size ||
      settings.huge_pages != settings_.huge_pages || settings.numa_node != settings_.numa_node ||
      settings.page_align != settings_.page_align) {
    return Error::fixed(EINVAL,
                        "strategy, region_size, huge_pages, numa_node and page_align cannot change "
                        "in a running pool; leave them as they are, or create another pool");
  }
  const PoolSettings old_settings = std::exchange(settings_, settings);
  const size_t old_cap_bytes = cap_bytes_;
  if (settings.max_size == kAutoMaxSize) {
    // What the pool already holds is no longer counted as available, but is available to it.
    limits_ = {limits.lockable_bytes, std::max(limits.available_bytes, limits_.available_bytes)};
  } else if (old_settings.max_size == kAutoMaxSize && settings.max_size == cap_bytes_) {
    settings_.max_size = kAutoMaxSize;  // It came from settings(), and was not meant to change.
  }
  resolve_cap(devices_.lock_charges());
  caches_.drain();

  auto applied = check_preallocate_fits();
  if (applied && cap_bytes_ < std::min(old_cap_bytes, regions_.tally().reserved_bytes)) {
    applied =
        Error::fixed(EINVAL, "max_size is less than the partitions' reserves; lower those first");
  }
  if (applied && settings.preallocate < old_settings.preallocate) {
    regions_.keep_at_most(*partition(Partition{}), Keep::kPreallocated, settings.preallocate);
  }
  if (applied) applied = grow_to_preallocate(turn);
  if (!applied) {
    settings_ = old_settings;
    cap_bytes_ = old_cap_bytes;
  }
  return applied;
}

PoolSettings PoolCore::settings() noexcept {
  std::optional<Locked> locked;
  if (!is_inherited()) locked.emplace(*this);
  PoolSettings resolved = settings_;
  resolved.max_size = cap_bytes_;
  return resolved;
}

PoolStats PoolCore::stats() noexcept {
  if (is_inherited()) return {};
  const Locked locked(*this);
  PoolStats stats = regions_.stats();
  // A fragment that moves between threads while their caches are read can be counted twice.
  const CacheContents cached = caches_.contents();
  stats.cached_bytes = std::min(cached.bytes, stats.in_use_bytes);
  stats.in_use_bytes -= stats.cached_bytes;
  stats.live_buffers -= std::min(cached.fragments, stats.live_buffers);
  for (const PartitionState* state : partitions_) {
    if (state == nullptr) continue;
    stats.largest_free_bytes =
        std::max(stats.largest_free_bytes, state->heap->largest_free_bytes());
    stats.waiting += state->waiters.size();
  }
  size_t lockable_bytes = stats.registered_bytes;
  for (const Region& region : regions_.kept()) {
    if (region.dma_buf) lockable_bytes -= region.bytes();
  }
  stats.locked_bytes = lockable_bytes * devices_.lock_charges();
  stats.devices = devices_.count();
  stats.refused_registrations = devices_.refusals();
  stats.waits = waits_;
  stats.failed_allocations = failed_allocations_;
  stats.cache_drains = caches_.drains();
  return stats;
}

std::vector<RegionInfo> PoolCore::regions() {
  if (is_inherited()) return {};
  const Locked locked(*this);
  caches_.drain();
  enforce_limits();
  return regions_.describe();
}

}  // namespace rdmapool::detail
