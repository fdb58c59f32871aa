// Giving regions back, and keeping what caches hide within max_unused.
#include <algorithm>

#include "rdma/pool/pool_allocator.h"

namespace rdmapool::detail {

// If another thread has the devices, it comes here afterwards, and destroys what has left.
void PoolCore::settle(Locked& locked) noexcept {
  for (;;) {
    if (partitions_with_waiters_ != 0) serve_waiters(locked);
    enforce_limits();
    if (!regions_.has_leaving() || devices_are_busy_) return;
    DeviceTurn(*this, locked).unlocked([] {});
  }
}

// A pool no larger than what it may keep has nothing to trim, whatever is idle.
bool PoolCore::trims_on_free() const noexcept {
  const RegionTally& tally = regions_.tally();
  return settings_.trim_delay.count() == 0 &&
         tally.capped_bytes() - tally.reserved_bytes >
             std::max(settings_.max_unused, settings_.preallocate);
}

bool PoolCore::may_release(const Region& region) const noexcept {
  const RegionTally& tally = regions_.tally();
  return tally.capped_bytes() - tally.reserved_bytes - region.bytes() >= settings_.preallocate;
}

// With no trim_delay there is no tick to take cached blocks back, so unwatched regions must fit in
// max_unused. The pool starts to anchor at a quarter of it, opens regions up to half, and at three
// quarters drains the caches rather than release idle regions.
bool PoolCore::open_to_caching(Region& region) noexcept {
  if (region.admits_caching()) return true;
  if (trims_on_free() && region.keep == Keep::kNo) {
    const bool is_anchored = region.anchors != 0 || region.uncacheable_fragments != 0;
    const size_t others_bytes = is_anchored ? 0 : regions_.watch().unwatched_bytes();
    if (others_bytes + region.bytes() > settings_.max_unused / 2) return false;
  }
  regions_.watch().open(region);
  return true;
}

void PoolCore::enforce_limits() noexcept {
  if (closed_) return regions_.release_idle([](const Region& /*region*/) { return true; });
  const auto is_over_cap = [this] { return regions_.tally().capped_bytes() > cap_bytes_; };
  if (is_over_cap()) {
    caches_.drain();
    regions_.release_idle([&](const Region& region) { return is_spare(region) && is_over_cap(); });
  }
  const bool trims = trims_on_free();
  if (trims) enforce_max_unused();
  const bool wanted = trims && regions_.watch().unwatched_bytes() > settings_.max_unused / 4;
  if (wants_anchors_.load(std::memory_order_relaxed) != wanted) wants_anchors_ = wanted;
}

void PoolCore::enforce_max_unused() noexcept {
  const auto has_excess = [this] {
    return regions_.tally().spare_bytes + regions_.watch().unwatched_bytes() > settings_.max_unused;
  };
  if (!has_excess()) return;
  if (regions_.watch().unwatched_bytes() > settings_.max_unused / 4 * 3) {
    regions_.close_unwatched();
    caches_.drain();
  }
  std::list<Region>& idle = regions_.idle();
  // A region that could not be kept even alone goes first, so that the others can stay.
  if (!idle.empty() && idle.back().bytes() > settings_.max_unused && may_release(idle.back())) {
    regions_.release(idle.back());
  }
  for (auto next = idle.begin(); next != idle.end() && trims_on_free() && has_excess();) {
    Region& region = *next++;
    if (may_release(region)) regions_.release(region);
  }
}

// Idleness is timed from the tick that first sees it, so that freeing never reads the clock.
bool PoolCore::tick(std::chrono::steady_clock::time_point now) noexcept {
  if (is_inherited()) return false;
  const Locked locked(*this);
  caches_.drain();
  const auto has_excess = [this] { return regions_.tally().spare_bytes > settings_.max_unused; };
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
  if (is_inherited()) return 0;
  Locked locked(*this);
  locked.wait_for_devices();
  caches_.drain();
  const size_t released_bytes = regions_.tally().spare_bytes;
  regions_.release_idle(is_spare);
  return released_bytes;
}

}  // namespace rdmapool::detail
