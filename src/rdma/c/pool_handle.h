// What the C interface's pool is, and what its files share.
#pragma once

#include <rdmapool/pool.h>
#include <rdmapool/rdmapool.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "rdma/pool/by_address.h"

struct rdmapool_pool {
  // Copies of the pool's own, which save the fast paths a load.
  rdmapool::detail::PartitionState* partition;
  rdmapool::detail::PoolCore* core;
  std::unique_ptr<rdmapool::Pool> pool;
  std::atomic<size_t> queues{0};
};

namespace rdmapool::detail {

// A number that is too large stays an id that names nothing.
inline Partition partition_numbered(unsigned number) noexcept {
  return static_cast<Partition>(std::min<size_t>(number, kMaxPartitions));
}

inline Result<AllocateOptions> options_of(unsigned partition, size_t alignment,
                                          int flags) noexcept {
  if ((flags & ~RDMAPOOL_ZERO) != 0) {
    return Error::fixed(EINVAL, "the flags are unknown; pass 0 or RDMAPOOL_ZERO");
  }
  return AllocateOptions{.alignment = alignment,
                         .zeroed = (flags & RDMAPOOL_ZERO) != 0,
                         .partition = partition_numbered(partition)};
}

}  // namespace rdmapool::detail
