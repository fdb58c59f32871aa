// What `auto` comes to on a machine, and what a pool's cap can afford.
#pragma once

#include "rpc/dispatch/connection_registry.h"
#include "server/conf/config.h"
#include "server/conf/process_memory.h"

namespace server::conf {

struct Machine {
  unsigned processors = 1;
  unsigned rdma_devices = 0;
  rdmapool::MemoryLimits memory;
  size_t descriptor_limit = 1 << 20;

  static Machine this_one();
};

// Raises the limits on descriptors and locked memory as far as any process may.
void raise_resource_limits();

// Call it before any thread starts. Once there are threads, the kernel pauses the whole process for
// some milliseconds each time that it enlarges the table of descriptors.
void enlarge_descriptor_table();

// RLIMIT_NOFILE, as it is now.
size_t descriptor_limit();

// For the connections of all workers together.
rpc::DescriptorShare descriptor_share(const Config& config, size_t descriptor_limit);

// The least max_size that has room for one RDMA connection and one call of the largest size.
size_t smallest_max_size(const Config& config);

// With max_size and workers as numbers.
Config resolve_auto(Config config, const Machine& machine);

// Why this machine cannot hold the preallocated memory, with the remedy.
std::optional<std::string> preallocation_problem(const Config& config, const Machine& machine);

// In bytes of registered memory, unless a count.
struct Budget {
  size_t queue_bytes = 0;
  size_t call_bytes = 0;
  size_t per_client_bytes = 0;
  size_t connection_bytes = 0;         // An RDMA connection with a receive queue of its own.
  size_t frugal_connection_bytes = 0;  // The same, once half of queue_bytes is spent.
  size_t shared_connection_bytes = 0;  // One on a shared receive queue.
  size_t shared_receive_bytes = 0;     // The most that all workers' shared queues take.
  size_t connections = 0;
  size_t shared_connections = 0;
  size_t largest_call_bytes = 0;
  size_t largest_calls = 0;  // In flight at once.
  size_t largest_calls_per_client = 0;
  size_t device_queue_bytes = 0;  // What a card locks for each connection, outside the pool.
  size_t lock_limit_bytes = 0;    // The RLIMIT_MEMLOCK that a full pool and those connections need.
  bool lock_limit_caps_connections = false;  // The pool alone would afford more.
  size_t descriptor_limit = 0;
  size_t tcp_connections = 0;  // What max_connections and that limit allow.
  ProcessMemory process;

  // `config` has been through resolve_auto().
  static Budget of(const Config& config, const Machine& machine);
};

}  // namespace server::conf
