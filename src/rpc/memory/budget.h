// How much of the pool, and of the heap, goes to connections' queues, to calls, and to one client.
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

struct HeapBudget {
  // A call's object and coroutine frames, with a small record and a small reply.
  static constexpr size_t kCallBytes = 16 << 10;
  static constexpr size_t kRdmaCallBytes = 16 << 10;  // More, for its chunks and work requests.
  static constexpr size_t kConnectionBytes = 16 << 10;

  // For calls that run, or whose replies have not left.
  size_t running_bytes = 256 << 20;
  size_t running_per_client_bytes = 48 << 20;
  size_t running_for_strangers_bytes = 4 << 20;  // For all of them together.
  // For RDMA calls that wait to run. Over TCP, those stay in the socket.
  // A client within its credits is disconnected past these, so they allow for a cluster's burst.
  size_t waiting_bytes = 1 << 30;
  size_t waiting_per_client_bytes = 256 << 20;
};

// What a buffer takes from a share. Buffers just over a region, or half of one, leave the rest of
// it useless to their like.
size_t footprint_of(size_t bytes, size_t region_bytes);

}  // namespace rpc
