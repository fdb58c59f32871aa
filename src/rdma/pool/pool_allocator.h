// The pool's policy, and its lock: when to grow, whom to serve, and what to give back. Each
// pool_*.cc file beside this one has a part of it.
#pragma once

#include <pthread.h>
#include <rdmapool/pool.h>

#include <array>
#include <atomic>
#include <memory>

#include "rdma/pool/regions/device_set.h"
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
  bool is_inherited() const noexcept { return origin_.forked(); }

  // Like the inline path, for any partition and size class. False if allocate must be called.
  bool take_cached(size_t bytes, const AllocateOptions& options, Block& block) const noexcept {
    const PartitionState* state = partition(options.partition);
    ThreadCache* cache = state != nullptr ? this_thread::find_cache(*state) : nullptr;
    if (cache == nullptr || options.zeroed || cache->diverted != 0) return false;
    Bin& bin = cache->bins[caches_.classes().find(bytes, options.alignment)];
    const bool taken = cache->enter(state) && bin.pop(block);
    cache->leave();
    return taken;
  }

  // pool_allocator.cc
  Result<Block> allocate(size_t bytes, const AllocateOptions& options) noexcept;
  void release(Block block) noexcept;
  // The cache's thread is exiting.
  void retire(ThreadCache& cache) noexcept;

  // pool_waiting.cc
  void wait(Waiter& waiter, size_t bytes, const AllocateOptions& options) noexcept;
  bool cancel(Waiter& waiter) noexcept;

  // pool_partitions.cc
  Result<Partition> add_partition(Access access, const PartitionLimits& limits,
                                  RegionSource source);
  Result<void> set_limits(Partition id, const PartitionLimits& limits);
  Result<void> add_region(Partition id, const CallerMemory& memory);
  Result<void> remove_partition(Partition id);
  PartitionState* partition(Partition id) const noexcept {
    const auto index = static_cast<size_t>(id);
    return index < kMaxPartitions ? partitions_[index].load(std::memory_order_acquire) : nullptr;
  }

  // pool_configuration.cc
  Result<DeviceId> attach(const std::shared_ptr<Registrar>& registrar);
  void detach(DeviceId device) noexcept;
  Result<void> reconfigure(const PoolSettings& settings);
  Result<void> preallocate();
  PoolSettings settings() noexcept;
  PoolStats stats() noexcept;
  std::vector<RegionInfo> regions();

  // pool_trimming.cc
  bool tick(std::chrono::steady_clock::time_point now) noexcept;
  size_t trim() noexcept;

 private:
  // Holds the lock. On leaving, it serves waiters and trims, unlocks, and only then calls back.
  // A function that takes it may let go of the lock for a while.
  class Locked {
   public:
    explicit Locked(PoolCore& core) noexcept : core_(core) { pthread_mutex_lock(&core_.mutex_); }
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;
    ~Locked();

    void wait_for_devices() noexcept;

    WaitQueue answered;

   private:
    PoolCore& core_;
  };

  // The right to use the devices, and so to add or destroy a region or change the limits. One
  // thread has it at a time. It is taken and given back under the lock.
  class DeviceTurn {
   public:
    DeviceTurn(PoolCore& core, Locked& locked) noexcept;
    DeviceTurn(const DeviceTurn&) = delete;
    DeviceTurn& operator=(const DeviceTurn&) = delete;
    ~DeviceTurn();

    // Lets go of the lock, destroys the regions that are leaving, runs `work`, and locks again.
    template <class Work>
    auto unlocked(Work work) {
      std::list<Region> leaving = core_.regions_.take_leaving();
      pthread_mutex_unlock(&core_.mutex_);
      const std::unique_ptr<pthread_mutex_t, int (*)(pthread_mutex_t*)> lock_again(
          &core_.mutex_, pthread_mutex_lock);
      for (; !leaving.empty(); leaving.pop_front()) core_.devices_.dismiss(leaving.front());
      return work();
    }

   private:
    PoolCore& core_;
  };

  struct WantedBlock {
    PartitionState* partition;
    Shape shape;
    uint8_t size_class;
    bool zeroed = false;
  };

  // Of the longest waiter that needs the pool to make room.
  struct Claim {
    const PartitionState* partition;
    uint32_t ticket;
    size_t region_bytes;
    size_t overtaken = 0;  // Buffers that other partitions have had meanwhile.
  };

  // These need no lock.
  Result<WantedBlock> check(size_t bytes, const AllocateOptions& options) const noexcept;
  Block take_from_cache(const WantedBlock& wanted) noexcept;
  void release_with_lock(Block block) noexcept;

  // pool_allocator.cc. An empty block without an error means "at a cap".
  Result<Block> obtain_in_turn(Locked& locked, WantedBlock wanted) noexcept;
  WantedBlock rounded(const WantedBlock& wanted) const noexcept;
  Block find_free(const WantedBlock& wanted) noexcept;
  Block reclaim_from_caches(const WantedBlock& wanted) noexcept;
  Block anchored(Block block) noexcept;
  ThreadCache* own_cache(PartitionState& partition) noexcept;
  size_t cache_bytes_each() const noexcept;

  // pool_growth.cc
  Result<Block> obtain_by_growing(Locked& locked, const WantedBlock& wanted,
                                  bool may_take_room) noexcept;
  Result<Block> grow_for(DeviceTurn& turn, const WantedBlock& wanted, size_t most_bytes) noexcept;
  Result<Region*> grow(DeviceTurn& turn, PartitionState& partition, RegionPlan plan,
                       const CallerMemory* memory = nullptr) noexcept;
  Result<void> grow_ahead(DeviceTurn& turn, PartitionState& partition, Keep keep, size_t bytes);
  Result<void> check_can_ever_fit(const WantedBlock& wanted) const noexcept;
  static bool is_at_own_cap(const WantedBlock& wanted) noexcept;
  size_t room_bytes(const PartitionState& partition) const noexcept;
  size_t room_after_releasing(const PartitionState& partition) const noexcept;
  bool make_room(const PartitionState& partition, size_t bytes) noexcept;

  // pool_waiting.cc
  void serve_waiters(Locked& locked) noexcept;
  PartitionState* longest_waiting(uint64_t among) const noexcept;
  bool must_give_way(const WantedBlock& wanted) const noexcept;
  void dequeue(PartitionState& partition, Waiter& waiter) noexcept;
  void answer(Locked& locked, Waiter& waiter, const Result<Block>& outcome) noexcept;

  // pool_trimming.cc
  void settle(Locked& locked) noexcept;
  bool trims_on_free() const noexcept;
  bool may_release(const Region& region) const noexcept;
  bool open_to_caching(Region& region) noexcept;
  void enforce_limits() noexcept;
  void enforce_max_unused() noexcept;

  // pool_partitions.cc and pool_configuration.cc
  Result<void> apply_limits(DeviceTurn& turn, PartitionState& partition,
                            const PartitionLimits& limits);
  void drop_partition(PartitionState& partition) noexcept;
  Result<void> check_preallocate_fits() const;
  Result<void> grow_to_preallocate(DeviceTurn& turn);
  void resolve_cap(unsigned lock_charges) noexcept;

  std::array<std::atomic<PartitionState*>, kMaxPartitions> partitions_{};
  const ForkWitness origin_;  // In a child, whatever a destructor may call does nothing.
  std::atomic<bool> wants_anchors_{false};
  DeviceSet devices_;

  // Adaptive, because most holders keep it for less time than a sleep would take.
  alignas(64) pthread_mutex_t mutex_ = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
  uint64_t partitions_with_waiters_ = 0;  // A bit for each.
  size_t cap_bytes_ = 0;                  // max_size, resolved.
  std::optional<Claim> claim_;
  bool devices_are_busy_ = false;
  bool closed_ = false;
  FragmentStore store_;
  std::array<std::unique_ptr<PartitionState>, kMaxPartitions> owned_partitions_;
  RegionSet regions_{store_};
  CacheSet caches_;

  pthread_cond_t devices_are_free_ = PTHREAD_COND_INITIALIZER;
  PoolSettings settings_;  // Changed with both the lock and the turn.
  MemoryLimits limits_;
  uint64_t waits_ = 0;
  uint64_t failed_allocations_ = 0;
  std::shared_ptr<PoolCore> self_;
  std::weak_ptr<PoolCore> weak_self_;
};

}  // namespace rdmapool::detail
