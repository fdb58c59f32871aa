// Threads' caches of fragments. CacheFront explains how they are shared without a lock.
#pragma once

#include <rdmapool/detail/fast_path.h>

#include <memory>
#include <vector>

#include "rdma/pool/partition.h"
#include "rdma/pool/region_set.h"
#include "rdma/pool/size_classes.h"

namespace rdmapool::detail {

// Ownership: its thread's, which deletes it on exit, or on finding that the pool has gone.
struct alignas(64) ThreadCache : CacheFront {
  std::atomic<PartitionState*> partition{nullptr};  // Null once the pool has let go.
  std::weak_ptr<PoolCore> core;
  ThreadCache* next_in_thread = nullptr;

  // Under the pool's lock.
  bool open = false;          // A closed cache is empty, and has no capacity.
  size_t capacity_bytes = 0;  // Of all bins.
  size_t denials = 0;         // Times that a bin could not grow.
};

// The calling thread's caches.
namespace this_thread {

// Also makes it the current cache.
ThreadCache* find_cache(const PartitionState& partition) noexcept;
// Null if there is no memory, or the thread is past its destructors.
ThreadCache* add_cache(PartitionState& partition, std::weak_ptr<PoolCore> core) noexcept;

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

// All the caches of one pool.
//
// Threads: under the pool's lock, except pop and push. A method that takes a cache must be called
// on that cache's thread.
class CacheSet {
 public:
  CacheSet(const PoolSettings& settings, RegionSet& regions) noexcept;

  const SizeClasses& classes() const noexcept { return classes_; }

  // The inline path again, for when that could not be used: the thread's current cache was
  // another, or caches are guarded.
  Fragment* pop(ThreadCache& cache, const PartitionState& partition, uint8_t size_class) noexcept;
  bool push(ThreadCache& cache, Fragment* fragment) noexcept;

  // The calling thread's cache, made and opened if need be. May be null.
  ThreadCache* open_own(PartitionState& partition, const std::weak_ptr<PoolCore>& core) noexcept;
  // After a miss, takes more fragments of that class.
  void refill(ThreadCache& cache, uint8_t size_class, CacheAllowance allowance) noexcept;
  // Makes room for a fragment that did not fit, if it can, and keeps it.
  bool keep(ThreadCache& cache, Fragment* fragment, CacheAllowance allowance) noexcept;
  // Returns a bin's fragments to the heap. False if it had none.
  bool flush(ThreadCache& cache, size_t size_class) noexcept;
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
  bool widen(ThreadCache& cache, size_t size_class, CacheAllowance allowance) noexcept;
  void shrink_to(ThreadCache& cache, size_t size_class, uint32_t kept) noexcept;
  void clear(ThreadCache& cache) noexcept;

  const SizeClasses classes_;
  // Guarded caches are closed to the inline path, which neither poisons memory nor has the fence
  // that stands in for membarrier.
  const bool guarded_;
  alignas(64) RegionSet& regions_;
  std::vector<ThreadCache*> caches_;
  size_t capacity_fragments_ = 0;
  uint64_t drains_ = 0;
};

}  // namespace rdmapool::detail
