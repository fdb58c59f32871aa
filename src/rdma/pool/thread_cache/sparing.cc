// Cached blocks are rounded up, and lie wherever there was room when they were cut. In a small pool
// of large, mixed sizes, that decides the peak. So while such a pool is nearly full, its large
// buffers bypass the cache and are packed closely. That is not worth the lock where threads would
// contend for it, nor in a pool that is always nearly full.
#include <algorithm>

#include "rdma/pool/thread_cache/thread_cache.h"

namespace rdmapool::detail {
namespace {

// These figures keep the benchmark's mixed sizes within 1.3 times
// their live bytes at the least cost in time.
constexpr size_t kShortBytes = size_t{26} << 20;
constexpr size_t kLargestSparingPoolBytes = size_t{128} << 20;
constexpr size_t kMissesBeforeSparing = 64;
constexpr size_t kMostSparedInARow = 16384;

}  // namespace

bool CacheSet::should_spare(const PartitionState& partition, uint8_t size_class,
                            size_t bytes) noexcept {
  ThreadCache* cache =
      size_class >= first_spared_class_ ? this_thread::find_cache(partition) : nullptr;
  if (cache == nullptr) return false;
  const bool could_gain = std::exchange(cache->last_missed_class, size_class) != size_class &&
                          bytes != classes_.bytes(size_class);
  if (!cache->is_sparing && (!could_gain || cache->misses < kMissesBeforeSparing)) return false;
  cache->misses_while_short = is_short(*cache, partition) ? cache->misses_while_short + 1 : 0;
  const bool sparing =
      cache->misses_while_short > 0 && cache->misses_while_short <= kMostSparedInARow;
  if (sparing != cache->is_sparing) set_sparing(*cache, sparing);
  return sparing;
}

bool CacheSet::is_short(ThreadCache& cache, const PartitionState& partition) const noexcept {
  const size_t registered_bytes = partition.tally.registered_bytes;
  const auto is_rival = [&](const ThreadCache* other) {
    return other != &cache && other->open && other->partition == &partition;
  };
  if (registered_bytes > kLargestSparingPoolBytes || std::ranges::any_of(caches_, is_rival)) {
    return false;
  }
  CacheContents cached;
  if (!cache.is_sparing) count(cache, cached);
  return registered_bytes - partition.lent_bytes + cached.bytes < kShortBytes;
}

void CacheSet::set_sparing(ThreadCache& cache, bool sparing) noexcept {
  cache.is_sparing = sparing;
  for (size_t size_class = first_spared_class_; size_class < kSizeClasses; ++size_class) {
    Bin& bin = cache.bins[size_class];
    if (sparing) {
      flush_own(*cache.partition, size_class);
      cache.withheld[size_class] = static_cast<uint16_t>(capacity_of(bin));
    }
    bin.limit = bin.bottom + (sparing ? 0 : cache.withheld[size_class]);
  }
}

}  // namespace rdmapool::detail
