#include <algorithm>
#include <cerrno>

#include "rdma/pool/pool_allocator.h"
#include "rdma/pool/thread_cache/size_classes.h"

namespace rdmapool::detail {

size_t PoolCore::room_bytes() const noexcept {
  return cap_bytes_ - std::min(cap_bytes_, regions_.registered_bytes());
}

// Releases idle regions only if that makes enough room.
bool PoolCore::make_room(size_t bytes) noexcept {
  if (regions_.registered_bytes() - regions_.unused_bytes() + bytes > cap_bytes_) return false;
  while (room_bytes() < bytes) regions_.release(regions_.idle().front());
  return true;
}

void PoolCore::resolve_cap(unsigned lock_charges) noexcept {
  // A device may attach at any time, so a pool with none keeps within the lock limit too.
  cap_bytes_ = resolve_max_size(settings_, std::max(lock_charges, 1U), limits_);
}

// A pool no larger than what it may keep has nothing to trim, whatever is idle.
bool PoolCore::trims_on_free() const noexcept {
  return settings_.trim_delay.count() == 0 &&
         regions_.registered_bytes() > std::max(settings_.max_unused, settings_.preallocate);
}

size_t PoolCore::cache_bytes_each() const noexcept {
  constexpr size_t kCachesInCap = 8;
  return std::min(settings_.thread_cache, cap_bytes_ / kCachesInCap);
}

// A cached fragment can be all that keeps a region from being idle. With no trim_delay there is no
// tick to take it back, so each place in a cache counts as an idle region, within half of
// max_unused.
CacheAllowance PoolCore::cache_allowance() const noexcept {
  if (!trims_on_free()) return {cache_bytes_each(), SIZE_MAX};
  const size_t region_bytes = std::max(regions_.largest_region_bytes(), kPageBytes);
  return {cache_bytes_each(), settings_.max_unused / 2 / region_bytes};
}

bool PoolCore::may_release(const Region& region) const noexcept {
  return regions_.registered_bytes() - region.bytes() >= settings_.preallocate;
}

void PoolCore::enforce_limits() noexcept {
  std::list<Region>& idle = regions_.idle();
  if (regions_.registered_bytes() > cap_bytes_) {
    caches_.drain();
    while (regions_.registered_bytes() > cap_bytes_ && !idle.empty()) {
      regions_.release(idle.front());
    }
  }
  if (!trims_on_free()) return;

  if (caches_.capacity_fragments() > cache_allowance().fragments_in_all) caches_.drain();
  const size_t kept_bytes =
      settings_.max_unused - caches_.capacity_fragments() * regions_.largest_region_bytes();
  // A region that could not be kept even alone goes first, so that the others can stay.
  if (!idle.empty() && idle.back().bytes() > settings_.max_unused && may_release(idle.back())) {
    regions_.release(idle.back());
  }
  for (auto next = idle.begin();
       next != idle.end() && trims_on_free() && regions_.unused_bytes() > kept_bytes;) {
    Region& region = *next++;
    if (may_release(region)) regions_.release(region);
  }
}

// Idleness is timed from the tick that first sees it, so that freeing never reads the clock.
bool PoolCore::tick(std::chrono::steady_clock::time_point now) noexcept {
  if (origin_.forked()) return false;
  const Locked locked(*this);
  caches_.drain();
  const auto has_excess = [this] { return regions_.unused_bytes() > settings_.max_unused; };
  std::list<Region>& idle = regions_.idle();
  for (auto next = idle.begin(); next != idle.end();) {
    Region& region = *next++;
    if (!region.seen_idle_at) region.seen_idle_at = now;
    const auto idle_for = std::chrono::floor<std::chrono::milliseconds>(now - *region.seen_idle_at);
    if (has_excess() && idle_for >= settings_.trim_delay && may_release(region)) {
      regions_.release(region);
    }
  }
  return has_excess() && std::any_of(idle.begin(), idle.end(),
                                     [this](const Region& region) { return may_release(region); });
}

size_t PoolCore::trim() noexcept {
  if (origin_.forked()) return 0;
  const Locked locked(*this);
  caches_.drain();
  const size_t released_bytes = regions_.unused_bytes();
  regions_.release_all_idle();
  return released_bytes;
}

Result<Partition> PoolCore::add_partition(Access access) {
  if (const auto valid = validate(access); !valid) return valid.error();
  if (includes(access, Access::kZeroBased)) {
    return Error::fixed(EINVAL,
                        "a pool cannot use zero-based access, because its buffers are named by "
                        "their addresses; remove that flag, or use a MemoryRegion");
  }
  const Locked locked(*this);
  if (const auto supported = regions_.check_devices_support(access); !supported) {
    return supported.error();
  }
  const size_t index = owned_partitions_.size();
  if (index == kMaxPartitions) {
    return Error(ENOSPC, "a pool has at most " + std::to_string(kMaxPartitions) +
                             " partitions; share one, or use another pool");
  }
  auto heap = make_heap(settings_, store_);
  if (!heap) return heap.error();
  const auto id = static_cast<Partition>(index);
  owned_partitions_.emplace_back(new PartitionState{this, id, access, std::move(*heap)});
  partitions_[index].store(owned_partitions_.back().get(), std::memory_order_release);
  return id;
}

Result<DeviceId> PoolCore::attach(const std::shared_ptr<Registrar>& registrar) {
  if (!registrar) return Error::fixed(EINVAL, "the registrar is null; pass one");
  const Locked locked(*this);
  for (const auto& state : owned_partitions_) {
    if (const auto supported = registrar->supports(state->access); !supported) {
      return supported.error();
    }
  }
  const size_t old_cap_bytes = cap_bytes_;
  resolve_cap(regions_.lock_charges() + registrar->lock_charges());
  enforce_limits();
  auto device = regions_.attach(registrar);
  if (!device && device.error().code() == ENOMEM) {
    caches_.drain();
    regions_.release_all_idle();
    device = regions_.attach(registrar);
  }
  if (!device) cap_bytes_ = old_cap_bytes;
  if (cap_bytes_ < old_cap_bytes) caches_.drain();
  return device;
}

void PoolCore::detach(DeviceId device) noexcept {
  if (origin_.forked()) return;
  std::shared_ptr<Registrar> destroyed_after_unlocking;
  const Locked locked(*this);
  destroyed_after_unlocking = regions_.detach(device);
  resolve_cap(regions_.lock_charges());
}

Result<void> PoolCore::preallocate() {
  const Locked locked(*this);
  return grow_to_preallocate();
}

Result<void> PoolCore::grow_to_preallocate() {
  if (settings_.preallocate > cap_bytes_) {
    return Error(ENOMEM, "preallocate (" + format_size(settings_.preallocate) +
                             ") is more than max_size = auto allows (" + format_size(cap_bytes_) +
                             "); lower it, or raise RLIMIT_MEMLOCK (ulimit -l)");
  }
  PartitionState& first = *owned_partitions_.front();
  while (regions_.registered_bytes() < settings_.preallocate) {
    const size_t missing_bytes = settings_.preallocate - regions_.registered_bytes();
    const RegionPlan plan = first.heap->plan(tightest_shape(1), missing_bytes);
    if (plan.bytes > room_bytes()) break;
    if (auto grown = regions_.grow(first, plan, settings_); !grown) return grown;
  }
  return {};
}

Result<void> PoolCore::reconfigure(const PoolSettings& settings) {
  if (auto valid = validate(settings); !valid) return valid;
  const MemoryLimits limits = memory_limits();
  const Locked locked(*this);
  if (settings.strategy != settings_.strategy || settings.region_size != settings_.region_size ||
      settings.huge_pages != settings_.huge_pages || settings.numa_node != settings_.numa_node) {
    return Error::fixed(EINVAL,
                        "strategy, region_size, huge_pages and numa_node cannot change in a "
                        "running pool; leave them as they are, or create another pool");
  }
  const PoolSettings old_settings = std::exchange(settings_, settings);
  const size_t old_cap_bytes = cap_bytes_;
  if (settings.max_size == kAutoMaxSize) {
    // What the pool already holds is no longer counted as available, but is available to it.
    limits_ = {limits.lockable_bytes, std::max(limits.available_bytes, limits_.available_bytes)};
  } else if (old_settings.max_size == kAutoMaxSize && settings.max_size == cap_bytes_) {
    settings_.max_size = kAutoMaxSize;  // It came from settings(), and was not meant to change.
  }
  resolve_cap(regions_.lock_charges());
  caches_.drain();
  auto grown = grow_to_preallocate();
  if (!grown) {
    settings_ = old_settings;
    cap_bytes_ = old_cap_bytes;
  }
  return grown;
}

PoolSettings PoolCore::settings() noexcept {
  const Locked locked(*this);
  PoolSettings resolved = settings_;
  resolved.max_size = cap_bytes_;
  return resolved;
}

PoolStats PoolCore::stats() noexcept {
  const Locked locked(*this);
  PoolStats stats = regions_.stats();
  // A fragment that moves between threads while their caches are read can be counted twice.
  const CacheContents cached = caches_.contents();
  stats.cached_bytes = std::min(cached.bytes, stats.in_use_bytes);
  stats.in_use_bytes -= stats.cached_bytes;
  stats.live_buffers -= std::min(cached.fragments, stats.live_buffers);
  for (const auto& state : owned_partitions_) {
    stats.largest_free_bytes =
        std::max(stats.largest_free_bytes, state->heap->largest_free_bytes());
  }
  stats.waiting = waiters_.size();
  stats.waits = waits_;
  stats.failed_allocations = failed_allocations_;
  stats.cache_drains = caches_.drains();
  return stats;
}

std::vector<RegionInfo> PoolCore::regions() {
  const Locked locked(*this);
  caches_.drain();
  enforce_limits();
  return regions_.describe();
}

}  // namespace rdmapool::detail
