// Threads' caches of fragments. CacheFront explains how they are shared without a lock.
#pragma once

#include <rdmapool/pool.h>

#include <memory>
#include <vector>

#include "rdma/pool/regions/partition.h"
#include "rdma/pool/regions/region_set.h"
#include "rdma/pool/thread_cache/size_classes.h"

namespace rdmapool::detail {

// Bins, and the memory for their blocks.
struct alignas(64) BlockCache : CacheFront {
  BlockCache() noexcept = default;
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache();

  // False if there is no memory. Bins have no capacity at first.
  bool lay_out(const SizeClasses& classes) noexcept;

  std::span<Block> slots;
  // Under the pool's lock.
  size_t capacity_bytes = 0;  // Of all bins.
  size_t denials = 0;         // Times that a bin could not grow.
  size_t misses = 0;          // Its owner also reads this while inside.
};

// Ownership: its thread's, which deletes it on exit, or on finding that the pool has gone.
struct ThreadCache : BlockCache {
  std::atomic<PartitionState*> partition{nullptr};  // Null once the pool has let go.
  std::weak_ptr<PoolCore> core;
  ThreadCache* next_in_thread = nullptr;
  bool open = false;  // Under the pool's lock. A closed cache is empty, and has no capacity.
};

// The calling thread's caches.
namespace this_thread {

// Also makes it the current cache.
ThreadCache* find_cache(const PartitionState& partition) noexcept;
// Null if there is no memory, or the thread is past its destructors.
ThreadCache* add_cache(PartitionState& partition, std::weak_ptr<PoolCore> core,
                       const SizeClasses& classes) noexcept;

}  // namespace this_thread

// How far caches may grow.
struct CacheAllowance {
  size_t bytes_each = 0;
  size_t fragments_in_all = 0;
};

struct CacheContents {
  size_t fragments = 0;
  size_t bytes = 0;
};

// All the caches of one pool: the threads', and for each partition a depot, through which blocks
// pass in batches from threads that free them to threads that allocate them.
//
// Threads: under the pool's lock, except pop and push. A method that takes a thread's cache must
// be called on that thread.
class CacheSet {
 public:
  CacheSet(const PoolSettings& settings, RegionSet& regions) noexcept;

  const SizeClasses& classes() const noexcept { return classes_; }

  // The inline path again, for when that could not be used: the thread's current cache was
  // another, or caches are guarded.
  Block pop(const PartitionState& partition, uint8_t size_class) const noexcept;
  bool push(Block block) const noexcept;

  // The calling thread's cache, made and opened if need be. May be null.
  ThreadCache* open_own(PartitionState& partition, const std::weak_ptr<PoolCore>& core) noexcept;
  Block take_from_depot(const PartitionState& partition, uint8_t size_class) noexcept;
  // After a miss, takes more blocks of that class.
  void refill(ThreadCache& cache, uint8_t size_class, CacheAllowance allowance) noexcept;
  // For a block that did not fit: makes room in the cache, or passes it on.
  void keep(ThreadCache& cache, Block block, CacheAllowance allowance) noexcept;
  // Returns to the heap what the depot and the calling thread have of a class. False if nothing.
  bool flush_own(const PartitionState& partition, size_t size_class) noexcept;
  void remove(ThreadCache& cache) noexcept;

  // Closes and empties every cache. Each opens again when its thread next asks the pool.
  void drain() noexcept;
  // Leaves the drained caches to their threads.
  void abandon() noexcept;

  CacheContents contents(const PartitionState* only = nullptr) const noexcept;
  size_t capacity_fragments() const noexcept { return capacity_fragments_; }
  uint64_t drains() const noexcept { return drains_; }

 private:
  const void* key_for(const PartitionState& partition) const noexcept;
  bool enter(ThreadCache& cache, const PartitionState& partition) const noexcept;
  BlockCache* depot_of(const PartitionState& partition) const noexcept;
  void pass_on(Block block, CacheAllowance allowance) noexcept;
  bool widen(BlockCache& cache, size_t size_class, CacheAllowance allowance) noexcept;
  bool flush(BlockCache* cache, size_t size_class) noexcept;
  void clear(BlockCache& cache) noexcept;
  void count(const BlockCache& cache, CacheContents& total) const noexcept;

  const SizeClasses classes_;
  // Guarded caches are closed to the inline path, which neither poisons memory nor has the fence
  // that stands in for membarrier.
  const bool guarded_;
  alignas(64) RegionSet& regions_;
  std::vector<ThreadCache*> caches_;
  std::unique_ptr<BlockCache> depots_[kMaxPartitions];
  size_t capacity_fragments_ = 0;
  uint64_t drains_ = 0;
};

}  // namespace rdmapool::detail
