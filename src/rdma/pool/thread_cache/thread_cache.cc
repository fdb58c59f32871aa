#include "rdma/pool/thread_cache/thread_cache.h"

#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "rdma/pool/poison.h"

namespace rdmapool::detail {
namespace {

// A bin's capacity doubles as it is missed, by these bytes at least and at most. The least keeps
// the small buffers of different threads apart.
constexpr size_t kLeastStepBytes = size_t{16} << 10;
constexpr size_t kLargestStepBytes = size_t{256} << 10;
// The most that one miss takes from the heap ahead of need.
constexpr size_t kRefillBytes = size_t{128} << 10;
// A thread that keeps missing uses somewhat larger blocks of its own before it asks the pool. On
// mixed sizes that takes the lock fifty times less often. Until then, buffers are packed tightly.
constexpr size_t kMissesBeforeBorrowing = 256;
// A cache whose allowance is spent on sizes that are no longer asked for starts again.
constexpr size_t kDenialsBeforeReset = 1024;

bool membarrier(int command) noexcept { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// If the call fails after all, as under a seccomp filter installed since, a pause that is far
// longer than any processor holds back a store has the same effect.
void fence_every_thread() noexcept {
  constexpr std::chrono::milliseconds kPause{2};
  if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) std::this_thread::sleep_for(kPause);
}

// The owner is inside for a few instructions, unless it has been preempted there.
void wait_until_left(const ThreadCache& cache) noexcept {
  constexpr int kSpins = 200;
  constexpr useconds_t kNapMicroseconds = 20;
  for (int spins = 0; cache.inside.load(std::memory_order_seq_cst); ++spins) {
    if (spins >= kSpins) usleep(kNapMicroseconds);
  }
}

size_t count_of(const Bin& bin) noexcept {
  return bin.top.load(std::memory_order_relaxed) - bin.bottom;
}

size_t capacity_of(const Bin& bin) noexcept { return bin.limit - bin.bottom; }

}  // namespace

BlockCache::~BlockCache() {
  if (!slots.empty()) munmap(slots.data(), slots.size_bytes());
}

bool BlockCache::lay_out(const SizeClasses& classes) noexcept {
  // A spare cache line after each bin, or their hot ends would all fall in a few cache sets.
  constexpr size_t kStagger = 64 / sizeof(Block);
  size_t total = 0;
  for (size_t size_class = 0; size_class < kSizeClasses; ++size_class) {
    total += classes.depth(size_class) + kStagger;
  }
  auto* next = static_cast<Block*>(map_bookkeeping(total * sizeof(Block)));
  if (next == nullptr) return false;
  slots = {next, total};
  for (size_t size_class = 0; size_class < kSizeClasses; ++size_class) {
    bins[size_class].top = bins[size_class].bottom = bins[size_class].limit = next;
    next += classes.depth(size_class) + kStagger;
  }
  std::copy(classes.by_step().begin(), classes.by_step().end(), class_of_step);
  return true;
}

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

Block CacheSet::pop(const PartitionState& partition, uint8_t size_class) const noexcept {
  Block block;
  if (ThreadCache* cache = this_thread::find_cache(partition)) {
    if (enter(*cache, partition)) {
      const bool borrows = cache->misses >= kMissesBeforeBorrowing;
      const size_t last = borrows ? classes_.largest_stand_in(size_class) : size_class;
      for (size_t tried = size_class; tried <= last; ++tried) {
        if (cache->bins[tried].pop(block)) break;
      }
    }
    cache->leave();
  }
  return block;
}

bool CacheSet::push(Block block) const noexcept {
  const PartitionState& partition = *block.origin.region()->partition;
  ThreadCache* cache = this_thread::find_cache(partition);
  if (cache == nullptr) return false;
  const bool kept = enter(*cache, partition) && cache->bins[block.origin.size_class()].push(block);
  cache->leave();
  return kept;
}

BlockCache* CacheSet::depot_of(const PartitionState& partition) const noexcept {
  return depots_[static_cast<size_t>(partition.id)].get();
}

ThreadCache* CacheSet::open_own(PartitionState& partition,
                                const std::weak_ptr<PoolCore>& core) noexcept {
  ThreadCache* cache = this_thread::find_cache(partition);
  if (cache == nullptr) {
    try {
      caches_.reserve(caches_.size() + 1);
      if (depot_of(partition) == nullptr) {
        auto depot = std::make_unique<BlockCache>();
        if (!depot->lay_out(classes_)) return nullptr;
        depots_[static_cast<size_t>(partition.id)] = std::move(depot);
      }
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
    cache = this_thread::add_cache(partition, core, classes_);
    if (cache == nullptr) return nullptr;
    caches_.push_back(cache);
  }
  cache->open = true;
  cache->open_for.store(key_for(partition), std::memory_order_relaxed);
  return cache;
}

bool CacheSet::widen(BlockCache& cache, size_t size_class, CacheAllowance allowance) noexcept {
  Bin& bin = cache.bins[size_class];
  const size_t capacity = capacity_of(bin);
  const size_t depth = classes_.depth(size_class);
  if (capacity == depth) return false;

  const size_t bytes = classes_.bytes(size_class);
  const auto left = [](size_t limit, size_t used) { return limit - std::min(limit, used); };
  const size_t step_bytes = std::clamp(capacity * bytes, kLeastStepBytes, kLargestStepBytes);
  const size_t more = std::min({std::max<size_t>(step_bytes / bytes, 1), depth - capacity,
                                left(allowance.bytes_each, cache.capacity_bytes) / bytes,
                                left(allowance.fragments_in_all, capacity_fragments_)});
  if (more == 0) {
    if (++cache.denials >= kDenialsBeforeReset) clear(cache);
    return false;
  }
  bin.limit += more;
  cache.capacity_bytes += more * bytes;
  capacity_fragments_ += more;
  return true;
}

Block CacheSet::take_from_depot(const PartitionState& partition, uint8_t size_class) noexcept {
  Block block;
  if (BlockCache* depot = depot_of(partition)) depot->bins[size_class].pop(block);
  return block;
}

void CacheSet::refill(ThreadCache& cache, uint8_t size_class, CacheAllowance allowance) noexcept {
  ++cache.misses;
  widen(cache, size_class, allowance);
  PartitionState& partition = *cache.partition.load(std::memory_order_relaxed);
  Bin& bin = cache.bins[size_class];
  Bin& depot = depot_of(partition)->bins[size_class];
  const size_t half = capacity_of(bin) / 2;
  for (Block block; count_of(bin) < half && depot.pop(block);) bin.push(block);

  const Shape shape = classes_.shape(size_class);
  while (count_of(bin) < std::min(half, kRefillBytes / shape.bytes)) {
    const Block block = regions_.lend_from_busy(partition, shape, size_class);
    if (!block.origin) return;
    bin.push(block);
  }
}

void CacheSet::keep(ThreadCache& cache, Block block, CacheAllowance allowance) noexcept {
  const size_t size_class = block.origin.size_class();
  Bin& bin = cache.bins[size_class];
  if (bin.push(block)) return;
  if (!widen(cache, size_class, allowance)) {
    for (Block spare; count_of(bin) > capacity_of(bin) / 2 && bin.pop(spare);) {
      pass_on(spare, allowance);
    }
  }
  if (!bin.push(block)) regions_.take_back(block);
}

void CacheSet::pass_on(Block block, CacheAllowance allowance) noexcept {
  BlockCache& depot = *depot_of(*block.origin.region()->partition);
  const size_t size_class = block.origin.size_class();
  Bin& bin = depot.bins[size_class];
  if (bin.push(block) || (widen(depot, size_class, allowance) && bin.push(block))) return;
  regions_.take_back(block);
}

bool CacheSet::flush(BlockCache* cache, size_t size_class) noexcept {
  if (cache == nullptr || count_of(cache->bins[size_class]) == 0) return false;
  for (Block block; cache->bins[size_class].pop(block);) regions_.take_back(block);
  return true;
}

bool CacheSet::flush_own(const PartitionState& partition, size_t size_class) noexcept {
  const bool depot_had_some = flush(depot_of(partition), size_class);
  return flush(this_thread::find_cache(partition), size_class) || depot_had_some;
}

void CacheSet::clear(BlockCache& cache) noexcept {
  if (cache.capacity_bytes == 0) return;
  for (size_t size_class = 1; size_class < kSizeClasses; ++size_class) {
    Bin& bin = cache.bins[size_class];
    flush(&cache, size_class);
    capacity_fragments_ -= capacity_of(bin);
    bin.limit = bin.bottom;
  }
  cache.capacity_bytes = 0;
  cache.denials = 0;
  cache.misses = 0;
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
  for (const auto& depot : depots_) {
    if (depot) clear(*depot);
  }
}

void CacheSet::abandon() noexcept {
  drain();
  for (ThreadCache* cache : caches_) cache->partition.store(nullptr, std::memory_order_release);
  caches_.clear();
}

void CacheSet::count(const BlockCache& cache, CacheContents& total) const noexcept {
  if (cache.capacity_bytes == 0) return;
  for (size_t size_class = 1; size_class < kSizeClasses; ++size_class) {
    const size_t blocks = count_of(cache.bins[size_class]);
    total.fragments += blocks;
    total.bytes += blocks * classes_.bytes(size_class);
  }
}

CacheContents CacheSet::contents(const PartitionState* only) const noexcept {
  CacheContents total;
  for (const ThreadCache* cache : caches_) {
    if (only == nullptr || cache->partition == only) count(*cache, total);
  }
  for (const auto& depot : depots_) {
    if (depot && (only == nullptr || depot.get() == depot_of(*only))) count(*depot, total);
  }
  return total;
}

}  // namespace rdmapool::detail
