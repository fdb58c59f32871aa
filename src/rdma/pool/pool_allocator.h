// The pool's policy, and its one lock: when to grow, whom to serve, and what to give back.
// pool_allocator.cc allocates, frees and queues; pool_trimming.cc trims and is configured.
#pragma once

#include <pthread.h>
#include <rdmapool/pool.h>

#include <array>
#include <atomic>
#include <memory>

#include "rdma/pool/regions/region_set.h"
#include "rdma/pool/thread_cache/thread_cache.h"
#include "rdma/pool/wait_queue.h"
#include "rdma/verbs/fork_witness.h"

namespace rdmapool::detail {

// Readies a block for the program. Needs no lock.
void hand_over(Block block, size_t bytes, const AllocateOptions& options) noexcept;

class PoolCore {
 public:
  // The core owns itself until it has been closed and its last fragment has come back.
  static PoolCore* create(const PoolSettings& settings);
  explicit PoolCore(const PoolSettings& settings);
  PoolCore(const PoolCore&) = delete;
  PoolCore& operator=(const PoolCore&) = delete;
  ~PoolCore();

  void close() noexcept;
  bool in_use() noexcept;

  Result<Block> allocate(size_t bytes, const AllocateOptions& options) noexcept;
  void release(Block block) noexcept;
  void wait(Waiter& waiter, size_t bytes, const AllocateOptions& options) noexcept;
  bool cancel(Waiter& waiter) noexcept;
  // The cache's thread is exiting.
  void retire(ThreadCache& cache) noexcept;

  Result<Partition> add_partition(Access access);
  PartitionState* partition(Partition id) const noexcept;
  Result<DeviceId> attach(const std::shared_ptr<Registrar>& registrar);
  void detach(DeviceId device) noexcept;
  Result<void> reconfigure(const PoolSettings& settings);
  Result<void> preallocate();
  bool tick(std::chrono::steady_clock::time_point now) noexcept;
  size_t trim() noexcept;

  PoolSettings settings() noexcept;
  PoolStats stats() noexcept;
  std::vector<RegionInfo> regions();

 private:
  // Holds the lock. On leaving, it serves waiters and trims, unlocks, and only then calls back.
  class Locked {
   public:
    explicit Locked(PoolCore& core) noexcept;
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;
    ~Locked();

   private:
    PoolCore& core_;
  };

  struct WantedBlock {
    PartitionState* partition;
    Shape tightest;
    uint8_t size_class;
  };

  Result<WantedBlock> check(size_t bytes, const AllocateOptions& options) const noexcept;

  // The rest need the lock. An empty block without an error means "at max_size".
  Result<Block> obtain_in_turn(const WantedBlock& wanted) noexcept;
  Result<Block> obtain(const WantedBlock& wanted) noexcept;
  Result<Block> obtain_by_any_means(const WantedBlock& wanted, bool was_refused) noexcept;
  bool can_never_fit(const WantedBlock& wanted) const noexcept;
  Block reclaim_from_caches(PartitionState& partition, Shape shape, uint8_t size_class) noexcept;
  Result<Block> grow_for(PartitionState& partition, Shape shape, uint8_t size_class,
                         size_t spare_bytes) noexcept;
  void serve_waiters() noexcept;
  void answer(Waiter& waiter, const Result<Block>& outcome) noexcept;
  ThreadCache* own_cache(PartitionState& partition) noexcept;

  size_t room_bytes() const noexcept;
  bool make_room(size_t bytes) noexcept;
  size_t cache_bytes_each() const noexcept;
  CacheAllowance cache_allowance() const noexcept;
  bool trims_on_free() const noexcept;
  bool may_release(const Region& region) const noexcept;
  void enforce_limits() noexcept;
  void resolve_cap(unsigned lock_charges) noexcept;
  Result<void> grow_to_preallocate();

  std::array<std::atomic<PartitionState*>, kMaxPartitions> partitions_{};
  const ForkWitness origin_;  // In a child, whatever a destructor may call does nothing.
  FragmentStore store_;
  std::vector<std::unique_ptr<PartitionState>> owned_partitions_;
  RegionSet regions_{store_};
  CacheSet caches_;

  // Adaptive, because most holders keep it for less time than a sleep would take.
  pthread_mutex_t mutex_ = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
  WaitQueue waiters_;
  WaitQueue answered_;
  PoolSettings settings_;
  MemoryLimits limits_;
  size_t cap_bytes_ = 0;  // max_size, resolved.
  uint64_t waits_ = 0;
  uint64_t failed_allocations_ = 0;
  bool closed_ = false;
  std::shared_ptr<PoolCore> self_;
  std::weak_ptr<PoolCore> weak_self_;
};

}  // namespace rdmapool::detail
