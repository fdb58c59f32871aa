#pragma once

#include <rdmapool/access.h>
#include <rdmapool/stats.h>

#include <memory>

#include "rdma/pool/strategies/heap.h"

namespace rdmapool::detail {

class PoolCore;

// Immutable, apart from what is in the heap.
struct PartitionState {
  PoolCore* core;
  Partition id;
  Access access;
  std::unique_ptr<Heap> heap;
};

}  // namespace rdmapool::detail
