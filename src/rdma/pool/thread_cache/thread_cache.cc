#include "rdma/pool/thread_cache/thread_cache.h"

#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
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

// The depot takes up the swing between threads that only free and threads that only allocate.
constexpr size_t kDepotDepthTimes = 16;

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

uint64_t class_bit(size_t size_class) noexcept { return uint64_t{1} << size_class; }

// Moves up to `most` blocks, as far as one bin has them and the other has room.
void move_blocks(Bin& from, Bin& to, size_t most) noexcept {
  const size_t count = std::min({most, count_of(from), capacity_of(to) - count_of(to)});
  Block* const first = from.top.load(std::memory_order_relaxed) - count;
  from.top.store(first, std::memory_order_relaxed);
  to.top.store(std::copy_n(first, count, to.top.load(std::memory_order_relaxed)),
               std::memory_order_relaxed);
}

}  // namespace

BlockCache::~BlockCache() {
  if (!slots.empty()) munmap(slots.data(), slots.size_bytes());
}

bool BlockCache::lay_out(const SizeClasses& classes, size_t times) noexcept {
  // A spare cache line after each bin, or their hot ends would all fall in a few cache sets.
  constexpr size_t kStagger = 64 / sizeof(Block);
  size_t total = 0;
  for (size_t size_class = 0; size_class < kSizeClasses; ++size_class) {
    total += times * classes.depth(size_class) + kStagger;
  }
  auto* next = static_cast<Block*>(map_bookkeeping(total * sizeof(Block)));
  if (next == nullptr) return false;
  slots = {next, total};
  depth_times = times;
  for (size_t size_class = 0; size_class < kSizeClasses; ++size_class) {
    bins[size_class].top = bins[size_class].bottom = bins[size_class].limit = next;
    next += times * classes.depth(size_class) + kStagger;
  }
  std::copy(classes.by_step().begin(), classes.by_step().end(), class_of_step);
  return true;
}

CacheSet::CacheSet(const PoolSettings& settings, RegionSet& regions) noexcept
    : classes_(settings),
      first_spared_class_(classes_.first_above(kLargestUnsparedBytes)),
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

void CacheSet::divert(ThreadCache& cache, size_t size_class, bool diverted) const noexcept {
  const SizeClasses::Steps steps = classes_.steps_of(size_class);
  std::fill_n(cache.class_of_step + steps.first, steps.count, diverted ? 0 : size_class);
  const uint64_t bit = class_bit(size_class);
  cache.diverted = diverted ? cache.diverted | bit : cache.diverted & ~bit;
}

Block CacheSet::pop(const PartitionState& partition, uint8_t size_class) const noexcept {
  ThreadCache* cache = this_thread::find_cache(partition);
  if (cache == nullptr) return {};
  const uint64_t bit = class_bit(size_class);
  if ((cache->diverted & bit) != 0) divert(*cache, size_class, false);

  Block block;
  if (enter(*cache, partition)) {
    if (const uint64_t mask = cache->with_anchor.load(std::memory_order_relaxed); mask & bit) {
      cache->with_anchor.store(mask & ~bit, std::memory_order_relaxed);
      const Block anchor = cache->anchors[size_class];
      block = {anchor.data, Origin(anchor.origin.region(), 0)};
    } else if (!cache->bins[size_class].pop(block) && cache->misses >= kMissesBeforeBorrowing &&
               !(cache->is_sparing && size_class >= first_spared_class_)) {
      const size_t last = classes_.largest_stand_in(size_class);
      for (size_t tried = size_class + 1; tried <= last && !cache->bins[tried].pop(block);) ++tried;
    }
  }
  cache->leave();
  return block;
}

bool CacheSet::push(Block block) const noexcept {
  const Region& region = region_of(block);
  ThreadCache* cache = this_thread::find_cache(*region.owner);
  if (cache == nullptr || !region.admits_caching()) return false;
  const bool kept =
      enter(*cache, *region.owner) && cache->bins[block.origin.size_class()].push(block);
  cache->leave();
  return kept;
}

bool CacheSet::push_as_anchor(Block block) const noexcept {
  const Region& region = region_of(block);
  ThreadCache* cache = this_thread::find_cache(*region.owner);
  if (cache == nullptr || !region.admits_caching()) return false;
  const size_t size_class = block.origin.size_class();
  const bool entered = enter(*cache, *region.owner);
  const uint64_t mask = cache->with_anchor.load(std::memory_order_relaxed);
  const bool kept = entered && (mask & class_bit(size_class)) == 0;
  if (kept) {
    cache->anchors[size_class] = block;
    cache->with_anchor.store(mask | class_bit(size_class), std::memory_order_relaxed);
    divert(*cache, size_class, true);
  }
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
        if (!depot->lay_out(classes_, kDepotDepthTimes)) return nullptr;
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

bool CacheSet::widen(BlockCache& cache, size_t size_class, size_t allowed_bytes) noexcept {
  Bin& bin = cache.bins[size_class];
  const size_t capacity = capacity_of(bin);
  const size_t depth = cache.depth_times * classes_.depth(size_class);
  if (capacity == depth) return false;

  const size_t bytes = classes_.bytes(size_class);
  const size_t left_bytes = left_of(allowed_bytes, cache.capacity_bytes);
  const size_t step_bytes =
      cache.depth_times * std::clamp(capacity * bytes, kLeastStepBytes, kLargestStepBytes);
  const size_t more =
      std::min({std::max<size_t>(step_bytes / bytes, 1), depth - capacity, left_bytes / bytes});
  if (more == 0) {
    if (++cache.denials >= kDenialsBeforeReset) clear(cache);
    return false;
  }
  bin.limit += more;
  cache.capacity_bytes += more * bytes;
  return true;
}

Block CacheSet::take_from_depot(const PartitionState& partition, uint8_t size_class) noexcept {
  Block block;
  if (BlockCache* depot = depot_of(partition)) depot->bins[size_class].pop(block);
  return block;
}

void CacheSet::refill(ThreadCache& cache, uint8_t size_class, size_t allowed_bytes) noexcept {
  ++cache.misses;
  widen(cache, size_class, allowed_bytes);
  PartitionState& partition = *cache.partition.load(std::memory_order_relaxed);
  Bin& bin = cache.bins[size_class];
  move_blocks(depot_of(partition)->bins[size_class], bin, SIZE_MAX);

  const size_t half = capacity_of(bin) / 2;
  const Shape shape = classes_.shape(size_class);
  while (count_of(bin) < std::min(half, kRefillBytes / shape.bytes)) {
    const Block block = regions_.lend_to_cache(partition, shape, size_class);
    if (!block.origin) return;
    bin.push(block);
  }
}

void CacheSet::keep(ThreadCache& cache, Block block, size_t allowed_bytes) noexcept {
  const size_t size_class = block.origin.size_class();
  Bin& bin = cache.bins[size_class];
  if (cache.is_sparing && size_class >= first_spared_class_) return regions_.take_back(block);
  if (bin.push(block)) return;
  if (!widen(cache, size_class, allowed_bytes)) {
    pass_on(bin, *region_of(block).owner, size_class, allowed_bytes);
  }
  if (!bin.push(block)) regions_.take_back(block);
}

// Empties half of a full bin: into the depot, and failing that into the heap.
void CacheSet::pass_on(Bin& bin, const PartitionState& partition, size_t size_class,
                       size_t allowed_bytes) noexcept {
  BlockCache& depot = *depot_of(partition);
  const size_t half = capacity_of(bin) / 2;
  do {
    move_blocks(bin, depot.bins[size_class], count_of(bin) - half);
  } while (count_of(bin) > half && widen(depot, size_class, allowed_bytes));
  for (Block spare; count_of(bin) > half && bin.pop(spare);) regions_.take_back(spare);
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
    flush(&cache, size_class);
    cache.bins[size_class].limit = cache.bins[size_class].bottom;
    cache.withheld[size_class] = 0;
  }
  cache.capacity_bytes = 0;
  cache.denials = 0;
  cache.misses = 0;
}

void CacheSet::clear_with_anchors(ThreadCache& cache) noexcept {
  for (uint64_t mask = cache.with_anchor.exchange(0); mask != 0; mask &= mask - 1) {
    regions_.take_back(cache.anchors[std::countr_zero(mask)]);
  }
  clear(cache);
}

void CacheSet::remove(ThreadCache& cache) noexcept {
  clear_with_anchors(cache);
  std::erase(caches_, &cache);
}

void CacheSet::drain(const PartitionState* only) noexcept {
  const auto is_drained = [only](const ThreadCache& cache) {
    return cache.open && (only == nullptr || cache.partition == only);
  };
  bool another_thread = false;
  for (ThreadCache* cache : caches_) {
    if (!is_drained(*cache)) continue;
    cache->open_for.store(nullptr, std::memory_order_seq_cst);
    another_thread |= cache != current_cache;
  }
  if (another_thread && !guarded_) fence_every_thread();
  for (ThreadCache* cache : caches_) {
    if (!is_drained(*cache)) continue;
    cache->open = false;
    wait_until_left(*cache);
    clear_with_anchors(*cache);
    ++drains_;
  }
  for (const auto& depot : depots_) {
    if (depot && (only == nullptr || depot.get() == depot_of(*only))) clear(*depot);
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
    if (only != nullptr && cache->partition != only) continue;
    count(*cache, total);
    for (uint64_t mask = cache->with_anchor; mask != 0; mask &= mask - 1) {
      ++total.fragments;
      total.bytes += classes_.bytes(std::countr_zero(mask));
    }
  }
  for (const auto& depot : depots_) {
    if (depot && (only == nullptr || depot.get() == depot_of(*only))) count(*depot, total);
  }
  return total;
}

}  // namespace rdmapool::detail
