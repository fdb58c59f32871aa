// Buffers from the pool, first come first served, and from caches before anybody waits.
#pragma once

#include <rdmapool/pool.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "io/task.h"
#include "rpc/memory/cancellation.h"
#include "rpc/memory/reservation.h"

namespace rpc {

// The queues are strict, so a request that cannot be met must not stand in one for ever.
inline constexpr auto kPoolWaitLimit = std::chrono::seconds(45);
inline constexpr const char* kNoRoomInPool =
    "gave up waiting for pool memory; raise max_size in [pool]";

// Keeps slices that it could do without.
class Evictable {
 public:
  // Drops about that much, or what it has. False if it has nothing. Called on any thread, one at a
  // time; whoever holds a lock that this takes must not reserve or release memory meanwhile.
  virtual bool evict(size_t wanted_bytes) = 0;

 protected:
  ~Evictable() = default;
};

// Thread-safe.
class BufferSupply {
 public:
  BufferSupply(rdmapool::Pool& pool, rdmapool::Partition queues,
               rdmapool::Partition remote_writable)
      : pool_(pool), queues_(queues), remote_writable_(remote_writable) {}

  // Fails if it would have to wait.
  io::Result<rdmapool::Buffer> try_take(size_t bytes, MemoryKind kind);
  // Fails if it was cancelled, or the pool did not give that much in good time.
  io::Task<io::Result<rdmapool::Buffer>> take(size_t bytes, MemoryKind kind,
                                              Cancellation& cancellation);

  void add_cache(Evictable& cache);
  void remove_cache(Evictable& cache);
  // Call it when a buffer is let go: a cache may have kept what a waiter was counting on.
  void evict_for_waiters() {
    for (size_t bytes = awaited_bytes_; bytes > 0 && evict(bytes);) bytes = awaited_bytes_;
  }
  // After max_size has been lowered, cached buffers would keep their regions from falling idle.
  // False if it dropped nothing.
  bool evict_excess();

 private:
  class PoolWait;

  rdmapool::AllocateOptions options_for(MemoryKind kind) const;
  bool evict(size_t wanted_bytes);

  rdmapool::Pool& pool_;
  const rdmapool::Partition queues_;
  const rdmapool::Partition remote_writable_;
  std::atomic<size_t> awaited_bytes_ = 0;  // By those in the pool's queue.
  std::mutex caches_mutex_;
  std::vector<Evictable*> caches_;
};

}  // namespace rpc
