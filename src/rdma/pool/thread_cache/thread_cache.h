// Threads' caches of fragments. CacheFront explains how they are shared without a lock.
#pragma once

#include <rdmapool/pool.h>

#include <memory>
#include <vector>

#include "rdma/pool/regions/partition.h"
#include "rdma/pool/regions/region_set.h"
#include "rdma/pool/thread_cache/size_classes.h"

namespace rdmapool::detail {

inline size_t count_of(const Bin& bin) noexcept {
  return bin.top.load(std::memory_order_relaxed) - bin.bottom;
}

inline size_t capacity_of(const Bin& bin) noexcept { return bin.limit - bin.bottom; }

// Bins, and the memory for their blocks.
struct alignas(64) BlockCache : CacheFront {
  BlockCache() noexcept = default;
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache();

  // False if there is no memory. Bins have no capacity at first, and at most `times` their depth.
  bool lay_out(const SizeClasses& classes, size_t times) noexcept;

  std::span<Block> slots;
  size_t depth_times = 0;
  // Under the pool's lock.
  size_t capacity_bytes = 0;             // Of all bins.
  size_t denials = 0;                    // Times that a bin could not grow.
  size_t misses = 0;                     // Its owner also reads this while inside.
  uint16_t withheld[kSizeClasses] = {};  // Capacity that bins get back when sparing ends.
};

// Ownership: its thread's, which deletes it on exit, or on finding that the pool has gone.
struct ThreadCache : BlockCache {
  std::atomic<PartitionState*> partition{nullptr};  // Null once the pool has let go.
  std::weak_ptr<PoolCore> core;
  ThreadCache* next_in_thread = nullptr;
  bool open = false;  // Under the pool's lock. A closed cache is empty, and has no capacity.

  // Only its thread's. See sparing.cc.
  size_t misses_while_short = 0;
  uint8_t last_missed_class = 0;
  bool is_sparing = false;

  // A freed anchor is the next block that its class hands out, as an anchor again. Until then the
  // class is diverted: class_of_step hides it from the inline path. Each mask has a bit a class.
  uint64_t diverted = 0;  // Only its thread's.
  std::atomic<uint64_t> with_anchor{0};
  Block anchors[kSizeClasses];
};

[[gnu::visibility("hidden"),
  gnu::tls_model("initial-exec")]] extern __thread ThreadCache* own_caches;

// The calling thread's caches.
namespace this_thread {

// Also makes it the current cache.
inline ThreadCache* find_cache(const PartitionState& partition) noexcept {
  for (ThreadCache* cache = own_caches; cache != nullptr; cache = cache->next_in_thread) {
    if (cache->partition.load(std::memory_order_relaxed) == &partition) {
      current_cache = cache;
      return cache;
    }
  }
  return nullptr;
}

// Null if there is no memory, or the thread is past its destructors.
ThreadCache* add_cache(PartitionState& partition, std::weak_ptr<PoolCore> core,
                       const SizeClasses& classes) noexcept;

}  // namespace this_thread

struct CacheContents {
  size_t fragments = 0;
  size_t bytes = 0;
};

// All the caches of one pool: the threads', and for each partition a depot, through which blocks
// pass in batches from threads that free them to threads that allocate them.
//
// Threads: under the pool's lock, except for the three that say so. A method that takes a thread's
// cache must be called on that thread.
class CacheSet {
 public:
  CacheSet(const PoolSettings& settings, RegionSet& regions) noexcept;

  const SizeClasses& classes() const noexcept { return classes_; }

  // These three need no lock. They are the inline path again, for when that could not be used: the
  // thread's current cache was another, or caches are guarded. An anchor pops with size class 0.
  Block pop(const PartitionState& partition, uint8_t size_class) const noexcept;
  bool push(Block block) const noexcept;
  bool push_as_anchor(Block block) const noexcept;

  // The calling thread's cache, made and opened if need be. May be null.
  ThreadCache* open_own(PartitionState& partition, const std::weak_ptr<PoolCore>& core) noexcept;
  // After a miss: whether this buffer should have its exact size, and so never be cached.
  bool should_spare(const PartitionState& partition, uint8_t size_class, size_t bytes) noexcept;
  Block take_from_depot(const PartitionState& partition, uint8_t size_class) noexcept;
  // After a miss, takes more blocks of that class.
  void refill(ThreadCache& cache, uint8_t size_class, size_t allowed_bytes) noexcept;
  // For a block that did not fit: makes room in the cache, or passes it on.
  void keep(ThreadCache& cache, Block block, size_t allowed_bytes) noexcept;
  // Returns to the heap what the depot and the calling thread have of a class. False if nothing.
  bool flush_own(const PartitionState& partition, size_t size_class) noexcept;
  void remove(ThreadCache& cache) noexcept;

  // Closes and empties every cache, or one partition's. Each opens again when its thread next asks
  // the pool.
  void drain(const PartitionState* only = nullptr) noexcept;
  // Leaves the drained caches to their threads.
  void abandon() noexcept;

  CacheContents contents(const PartitionState* only = nullptr) const noexcept;
  uint64_t drains() const noexcept { return drains_; }

 private:
  static constexpr size_t kLargestUnsparedBytes = size_t{64} << 10;

  const void* key_for(const PartitionState& partition) const noexcept;
  bool enter(ThreadCache& cache, const PartitionState& partition) const noexcept;
  void divert(ThreadCache& cache, size_t size_class, bool diverted) const noexcept;
  BlockCache* depot_of(const PartitionState& partition) const noexcept;
  void pass_on(Bin& bin, const PartitionState& partition, size_t size_class,
               size_t allowed_bytes) noexcept;
  bool widen(BlockCache& cache, size_t size_class, size_t allowed_bytes) noexcept;
  bool flush(BlockCache* cache, size_t size_class) noexcept;
  bool is_short(ThreadCache& cache, const PartitionState& partition) const noexcept;
  void set_sparing(ThreadCache& cache, bool sparing) noexcept;
  void clear(BlockCache& cache) noexcept;
  void clear_with_anchors(ThreadCache& cache) noexcept;
  void count(const BlockCache& cache, CacheContents& total) const noexcept;

  const SizeClasses classes_;
  const uint8_t first_spared_class_;
  // Guarded caches are closed to the inline path, which neither poisons memory nor has the fence
  // that stands in for membarrier.
  const bool guarded_;
  alignas(64) RegionSet& regions_;
  std::vector<ThreadCache*> caches_;
  std::unique_ptr<BlockCache> depots_[kMaxPartitions];
  uint64_t drains_ = 0;
};

}  // namespace rdmapool::detail
