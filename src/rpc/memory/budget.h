// How much of the pool goes to connections' queues, to calls, and to one client.
#pragma once

#include <rdmapool/settings.h>

#include "rpc/wire/message.h"

namespace rpc {

struct MemoryBudget {
  size_t queue_bytes = 0;       // The most for all connections' queues.
  size_t call_bytes = 0;        // What is then left for calls.
  size_t per_client_bytes = 0;  // The most for one address's calls.

  static MemoryBudget of(const rdmapool::PoolSettings& settings);
  // The smallest max_size that has room for queues and one call of the largest size.
  static size_t smallest_max_size(size_t region_size);
};

// What a buffer takes from a share. Buffers just over a region, or half of one, leave the rest of
// it useless to their like.
size_t footprint_of(size_t bytes, size_t region_bytes);

}  // namespace rpc
