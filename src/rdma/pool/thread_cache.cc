#include "rdma/pool/thread_cache.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "rdma/pool/poison.h"

namespace rdmapool::detail {
namespace {

// A bin grows, as it is missed, to about kBinBytes, within these counts.
constexpr size_t kBinBytes = size_t{1} << 20;
constexpr size_t kShallowestBin = 32;
constexpr size_t kDeepestBin = 512;
// The most that one miss takes ahead of need.
constexpr size_t kRefillBytes = size_t{128} << 10;
// A cache whose allowance is spent on sizes that are no longer asked for starts again.
constexpr size_t kDenialsBeforeReset = 1024;

bool membarrier(int command) noexcept { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// It fails only while the kernel is short of memory.
void fence_every_thread() noexcept {
  while (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) && errno == ENOMEM) sched_yield();
}

// The owner is inside for a few instructions, unless it has been preempted there.
void wait_until_left(const ThreadCache& cache) noexcept {
  constexpr int kSpins = 200;
  constexpr useconds_t kNapMicroseconds = 20;
  for (int spins = 0; cache.inside.load(std::memory_order_seq_cst); ++spins) {
    if (spins >= kSpins) usleep(kNapMicroseconds);
  }
}

uint32_t count_of(const CacheFront::Bin& bin) noexcept {
  return bin.capacity - bin.room.load(std::memory_order_relaxed);
}

}  // namespace

CacheSet::CacheSet(const PoolSettings& settings, RegionSet& regions) noexcept
    : classes_(settings),
      guarded_(poisoning() || !membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)),
      regions_(regions) {}

const void* CacheSet::key_for(const PartitionState& partition) const noexcept {
  return reinterpret_cast<const std::byte*>(&partition) + (guarded_ ? 1 : 0);
}

bool CacheSet::enter(ThreadCache& cache, const PartitionState& partition) const noexcept {
  if (!guarded_) return cache.enter(key_for(partition));
  cache.inside.store(true, std::memory_order_seq_cst);
  return cache.open_for.load(std::memory_order_seq_cst) == key_for(partition);
}

Fragment* CacheSet::pop(ThreadCache& cache, const PartitionState& partition,
                        uint8_t size_class) noexcept {
  Fragment* fragment = enter(cache, partition) ? cache.pop(size_class) : nullptr;
  cache.leave();
  return fragment;
}

bool CacheSet::push(ThreadCache& cache, Fragment* fragment) noexcept {
  const bool kept = enter(cache, *fragment->region->partition) && cache.push(fragment);
  cache.leave();
  return kept;
}

ThreadCache* CacheSet::open_own(PartitionState& partition,
                                const std::weak_ptr<PoolCore>& core) noexcept {
  ThreadCache* cache = this_thread::find_cache(partition);
  if (cache == nullptr) {
    try {
      caches_.reserve(caches_.size() + 1);
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
    cache = this_thread::add_cache(partition, core);
    if (cache == nullptr) return nullptr;
    std::copy(classes_.by_step().begin(), classes_.by_step().end(), cache->class_of_step);
    caches_.push_back(cache);
  }
  cache->open = true;
  cache->open_for.store(key_for(partition), std::memory_order_relaxed);
  return cache;
}

bool CacheSet::widen(ThreadCache& cache, size_t size_class, CacheAllowance allowance) noexcept {
  CacheFront::Bin& bin = cache.bins[size_class];
  const size_t bytes = classes_.bytes(size_class);
  const size_t deepest = std::clamp(kBinBytes / bytes, kShallowestBin, kDeepestBin);
  if (bin.capacity == deepest) return false;

  const auto left = [](size_t limit, size_t used) { return limit - std::min(limit, used); };
  const size_t step = bytes < kRefillBytes ? std::max<size_t>(bin.capacity, 1) : 1;
  const auto more = static_cast<uint32_t>(
      std::min({step, deepest - bin.capacity,
                left(allowance.bytes_each, cache.capacity_bytes) / bytes,
                left(allowance.fragments_in_all, capacity_fragments_)}));
  if (more == 0) {
    if (++cache.denials == kDenialsBeforeReset) clear(cache);
    return false;
  }
  bin.capacity += more;
  bin.room.fetch_add(more, std::memory_order_relaxed);
  cache.capacity_bytes += more * bytes;
  capacity_fragments_ += more;
  return true;
}

void CacheSet::refill(ThreadCache& cache, uint8_t size_class, CacheAllowance allowance) noexcept {
  widen(cache, size_class, allowance);
  PartitionState& partition = *cache.partition.load(std::memory_order_relaxed);
  const Shape shape = classes_.shape(size_class);
  const CacheFront::Bin& bin = cache.bins[size_class];
  const size_t wanted = std::min<size_t>(bin.capacity / 2, kRefillBytes / shape.bytes);
  while (count_of(bin) < wanted) {
    Fragment* fragment = regions_.lend_from_busy(partition, shape, size_class);
    if (fragment == nullptr) return;
    cache.push(fragment);
  }
}

bool CacheSet::keep(ThreadCache& cache, Fragment* fragment, CacheAllowance allowance) noexcept {
  if (cache.push(fragment)) return true;
  const size_t size_class = fragment->size_class;
  if (!widen(cache, size_class, allowance)) {
    shrink_to(cache, size_class, cache.bins[size_class].capacity / 2);
  }
  return cache.push(fragment);
}

void CacheSet::shrink_to(ThreadCache& cache, size_t size_class, uint32_t kept) noexcept {
  while (count_of(cache.bins[size_class]) > kept) regions_.take_back(cache.pop(size_class));
}

bool CacheSet::flush(ThreadCache& cache, size_t size_class) noexcept {
  if (cache.bins[size_class].top == nullptr) return false;
  shrink_to(cache, size_class, 0);
  return true;
}

void CacheSet::clear(ThreadCache& cache) noexcept {
  for (size_t size_class = 1; size_class < kSizeClasses; ++size_class) {
    CacheFront::Bin& bin = cache.bins[size_class];
    shrink_to(cache, size_class, 0);
    capacity_fragments_ -= std::exchange(bin.capacity, 0);
    bin.room.store(0, std::memory_order_relaxed);
  }
  cache.capacity_bytes = 0;
  cache.denials = 0;
}

void CacheSet::remove(ThreadCache& cache) noexcept {
  clear(cache);
  std::erase(caches_, &cache);
}

void CacheSet::drain() noexcept {
  bool another_thread = false;
  for (ThreadCache* cache : caches_) {
    if (!cache->open) continue;
    cache->open_for.store(nullptr, std::memory_order_seq_cst);
    another_thread |= cache != current_cache;
  }
  if (another_thread && !guarded_) fence_every_thread();
  for (ThreadCache* cache : caches_) {
    if (!std::exchange(cache->open, false)) continue;
    wait_until_left(*cache);
    clear(*cache);
    ++drains_;
  }
}

void CacheSet::abandon() noexcept {
  drain();
  for (ThreadCache* cache : caches_) cache->partition.store(nullptr, std::memory_order_release);
  caches_.clear();
}

CacheContents CacheSet::contents(const PartitionState* only) const noexcept {
  CacheContents total;
  for (const ThreadCache* cache : caches_) {
    if (!cache->open || (only != nullptr && cache->partition != only)) continue;
    for (size_t size_class = 1; size_class < kSizeClasses; ++size_class) {
      const size_t count = count_of(cache->bins[size_class]);
      total.fragments += count;
      total.bytes += count * classes_.bytes(size_class);
    }
  }
  return total;
}

}  // namespace rdmapool::detail
