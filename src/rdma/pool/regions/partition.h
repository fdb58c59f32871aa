#pragma once

#include <rdmapool/pool.h>

#include <atomic>
#include <memory>

#include "rdma/pool/strategies/heap.h"
#include "rdma/pool/wait_queue.h"

namespace rdmapool::detail {

enum class RegionSource : uint8_t { kPool, kCaller };

// Sizes of a set of regions.
struct RegionTally {
  size_t registered_bytes = 0;
  size_t spare_bytes = 0;  // Idle, and may be released to make room.
  size_t preallocated_bytes = 0;
  size_t reserved_bytes = 0;
  size_t callers_bytes = 0;

  // What counts towards a cap.
  size_t capped_bytes() const noexcept { return registered_bytes - callers_bytes; }
};

// It lasts as long as the pool, since threads' caches point to it. A partition that is added after
// another was removed takes over its state.
//
// Threads: under the pool's lock, but for `id` and `has_dma_buf`.
struct PartitionState {
  const Partition id;
  std::atomic<bool> has_dma_buf{false};
  alignas(64) Access access = Access::kNone;
  RegionSource source = RegionSource::kPool;
  std::unique_ptr<Heap> heap;  // Null once removed.
  PartitionLimits limits;
  RegionTally tally;
  size_t lent_bytes = 0;
  WaitQueue waiters;
};

}  // namespace rdmapool::detail
