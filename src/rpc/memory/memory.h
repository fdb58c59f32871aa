// The transports' use of the buffer pool and the heap: who gets how much, and in what order.
//
// No deadlock, by two rules. A connection's queues come from a budget of their own, so receiving
// and replying never wait for the pool. And a call waits for a buffer only while it holds none, or,
// in the rare case that its own arguments lie in the pool, for no longer than the stall timeout.
// It waits for its part of the heap only once, before it takes anything from the pool.
#pragma once

#include <rdmapool/pool.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "rpc/memory/budget.h"
#include "rpc/memory/buffer_supply.h"
#include "rpc/memory/client_account.h"
#include "rpc/memory/heap_trimmer.h"
#include "rpc/memory/pool_timer.h"

namespace rpc {

// Registered memory for a connection's queues.
class QueueMemory {
 public:
  QueueMemory(QueueMemory&& other) noexcept
      : buffer_(std::move(other.buffer_)), memory_(std::exchange(other.memory_, nullptr)) {}
  ~QueueMemory();

  rdmapool::Buffer& buffer() { return buffer_; }

 private:
  friend class Memory;
  QueueMemory(rdmapool::Buffer buffer, Memory& memory)
      : buffer_(std::move(buffer)), memory_(&memory) {}

  rdmapool::Buffer buffer_;
  Memory* memory_;
};

struct MemoryStats {
  uint64_t waits = 0;  // Calls that had to wait, for their share or for the pool.
  size_t queue_bytes = 0;
  size_t leased_bytes = 0;  // In reservations. `stats` has these two names.
  size_t peak_leased_bytes = 0;
  std::vector<ClientStats> clients;
  size_t heap_bytes = 0;  // Charged to calls.
};

// One for the whole server.
//
// Threads: any. Make and destroy it on one loop, which runs the pool's timer.
// Ownership: it must outlive every connection, and `pool` must outlive it.
class Memory {
 public:
  static io::Result<std::unique_ptr<Memory>> create(rdmapool::Pool& pool,
                                                    const HeapBudget& heap_budget = {});

  // Call after the pool's limits change.
  void update_budget();

  // With no `service`, the client's main account.
  std::shared_ptr<ClientAccount> account_of(const io::Address& peer,
                                            const std::shared_ptr<ServiceShare>& service = {});
  // Hosts in no client list share one, since there may be any number of them.
  size_t footprint(size_t bytes) const { return footprint_of(bytes, region_bytes_); }
  HeapAccount& strangers_heap() { return strangers_heap_; }

  // Waits its turn if calls fill the pool. Fails if the queues' budget is spent.
  io::Task<io::Result<QueueMemory>> acquire_queue(size_t bytes, Cancellation& cancellation);
  // Whether the queues' budget would still be half free: what is only nice to have asks first.
  bool can_spare_for_queue(size_t bytes) const {
    return queue_bytes_ + bytes <= queue_limit_bytes_ / 2;
  }
  bool queues_are_scarce() const { return queue_bytes_ > queue_limit_bytes_ / 4 * 3; }

  // A cache gives memory back before any call or connection waits. Remove it before destroying it.
  void add_cache(Evictable& cache) { supply_.add_cache(cache); }
  void remove_cache(Evictable& cache) { supply_.remove_cache(cache); }

  // Call it after work that may have left the pool something to release.
  void note_activity() { timer_.note_activity(); }
  // Call it when a connection that has closed lets go of heap memory.
  void note_freed_heap(size_t bytes) { trimmer_.note_freed(bytes); }

  rdmapool::Pool& pool() { return pool_; }
  MemoryStats stats();

 private:
  friend class ClientAccount;
  friend class QueueMemory;
  friend class Reservation;

  Memory(rdmapool::Pool& pool, rdmapool::Partition queues, rdmapool::Partition remote_writable,
         const HeapBudget& heap_budget);
  void forget_account(const io::Address& address, const ServiceShare* service);
  void count_wait() { ++waits_; }
  void count_reserved(size_t bytes);
  void count_released(size_t bytes);

  rdmapool::Pool& pool_;
  const size_t region_bytes_;
  BufferSupply supply_;
  PoolTimer timer_;
  HeapTrimmer trimmer_;
  const HeapBudget heap_budget_;
  HeapLedger running_heap_{heap_budget_.running_bytes};
  HeapLedger waiting_heap_{heap_budget_.waiting_bytes};
  HeapAccount strangers_heap_{running_heap_, heap_budget_.running_for_strangers_bytes};
  std::atomic<size_t> call_limit_bytes_ = 0;
  // Counted here, because calls take from two partitions, and a partition's cap covers only one.
  Allowance all_calls_{call_limit_bytes_};
  std::atomic<size_t> queue_limit_bytes_ = 0;
  std::atomic<size_t> client_limit_bytes_ = 0;
  std::atomic<size_t> queue_bytes_ = 0;
  std::atomic<size_t> reserved_bytes_ = 0;
  std::atomic<size_t> peak_reserved_bytes_ = 0;
  std::atomic<uint64_t> waits_ = 0;
  std::mutex mutex_;
  std::map<std::pair<io::Host, const ServiceShare*>, std::weak_ptr<ClientAccount>> accounts_;
};

}  // namespace rpc
