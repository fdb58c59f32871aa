#include "server/conf/sizing.h"

#include <fcntl.h>
#include <rdmapool/verbs.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "io/fd.h"
#include "rpc/memory/memory.h"

namespace server::conf {
namespace {

constexpr size_t kMostAutoWorkers = 16;
constexpr size_t kFullTransferBytes = 1 << 20;
// A lock limit with room for fewer beside a full pool is too low.
constexpr size_t kFewestConnections = 4;

size_t own_queue_bytes(const rpc::rdma::Settings& rdma) {
  return rdma.send_ring_bytes() + rdma.receive_set_bytes();
}

size_t frugal_queue_bytes(const rpc::rdma::Settings& rdma) {
  return rdma.send_ring_bytes() + rdma.frugal_receive_bytes();
}

size_t most_connections(const Config& config, const Machine& machine, rpc::Transport transport) {
  const rpc::DescriptorShare share = descriptor_share(config, machine.descriptor_limit);
  const size_t each = rpc::descriptors_of(transport) + share.opened_for_each_connection;
  return std::min<size_t>(config.server.max_connections, share.descriptors / each);
}

// As the transport does: full sets of receives from the first half of the budget, then small ones.
void count_connections(Budget& budget, const Config& config, const Machine& machine) {
  const rpc::rdma::Settings& rdma = config.rdma;
  const size_t most = most_connections(config, machine, rpc::Transport::kRdma);
  const size_t plentiful_bytes = budget.queue_bytes / 2;
  budget.connection_bytes = own_queue_bytes(rdma);
  budget.frugal_connection_bytes = frugal_queue_bytes(rdma);
  const size_t full = plentiful_bytes / budget.connection_bytes;
  const size_t frugal =
      (budget.queue_bytes - full * budget.connection_bytes) / budget.frugal_connection_bytes;
  budget.connections = std::min(full + frugal, most);
  if (!rdma.shared_receive_queue) return;

  // With every connection busy, so that each brings a set while it may.
  const size_t sets = std::min(most, plentiful_bytes / rdma.receive_set_bytes());
  const size_t frugal_sets = config.server.workers + sets / rpc::rdma::Settings::kSharersOfQueue;
  budget.shared_connection_bytes = rdma.send_ring_bytes();
  budget.shared_receive_bytes =
      std::min(budget.queue_bytes,
               sets * rdma.receive_set_bytes() + frugal_sets * rdma.frugal_receive_bytes());
  budget.shared_connections = std::min(
      (budget.queue_bytes - budget.shared_receive_bytes) / budget.shared_connection_bytes, most);
}

// Each device locks the pool again. One may yet appear where there is none.
unsigned lock_charges(const Config& config, const Machine& machine) {
  return config.server.rdma == RdmaMode::kOff ? 0 : std::max(machine.rdma_devices, 1U);
}

size_t spare_completion_bytes(const Config& config, const Machine& machine,
                              std::optional<size_t> lock_limit) {
  return size_t{config.server.workers} * lock_charges(config, machine) *
         config.rdma.spare_completion_bytes(lock_limit);
}

// A card locks each connection's queues too, outside the pool.
void count_locked_memory(Budget& budget, const Config& config, const Machine& machine) {
  if (config.server.rdma == RdmaMode::kOff) return;
  budget.device_queue_bytes = config.rdma.device_queue_bytes();
  // The figure is for a server that has a limit, of whatever size.
  const size_t fixed_bytes =
      std::min<size_t>(config.pool.max_size, SIZE_MAX >> 16) * lock_charges(config, machine) +
      spare_completion_bytes(config, machine, SIZE_MAX);
  size_t connections = std::max(budget.connections, budget.shared_connections);
  if (const std::optional<size_t> limit = machine.memory.lockable_bytes) {
    const size_t room = (*limit - std::min(*limit, fixed_bytes)) / budget.device_queue_bytes;
    budget.lock_limit_caps_connections = room < connections && room >= kFewestConnections;
    if (budget.lock_limit_caps_connections) connections = room;
  }
  budget.connections = std::min(budget.connections, connections);
  budget.shared_connections = std::min(budget.shared_connections, connections);
  budget.lock_limit_bytes = fixed_bytes + connections * budget.device_queue_bytes;
  const size_t rounded =
      (budget.lock_limit_bytes + kFullTransferBytes - 1) / kFullTransferBytes * kFullTransferBytes;
  const size_t limit = machine.memory.lockable_bytes.value_or(SIZE_MAX);
  budget.lock_limit_bytes = budget.lock_limit_bytes <= limit ? std::min(rounded, limit) : rounded;
}

// The lock limit that leaves the pool what the cards' queues do not need. They get a quarter, or
// less if max_connections is low; the library itself keeps an eighth back.
size_t lockable_for_pool(const Config& config, const Machine& machine, size_t limit) {
  const size_t each = config.rdma.device_queue_bytes();
  const size_t workers = config.server.workers == kAutomatic
                             ? std::min<size_t>(machine.processors, kMostAutoWorkers)
                             : config.server.workers;
  const size_t spare =
      workers * lock_charges(config, machine) * config.rdma.spare_completion_bytes(limit);
  const size_t queues = std::min(std::max(limit / 4, kFewestConnections * each),
                                 config.server.max_connections * each + spare);
  return std::min(limit, ((limit - std::min(limit, queues)) / 7 + 1) * 8);
}

size_t auto_max_size(const Config& config, const Machine& machine) {
  // Available memory drifts; a power of two keeps check, serve and a reload in agreement.
  rdmapool::MemoryLimits limits = machine.memory;
  limits.available_bytes = std::bit_floor(limits.available_bytes);
  const size_t most = resolve_max_size(config.pool, lock_charges(config, machine), limits);
  if (limits.lockable_bytes) {
    limits.lockable_bytes = lockable_for_pool(config, machine, *limits.lockable_bytes);
  }
  const size_t affordable = resolve_max_size(config.pool, lock_charges(config, machine), limits);
  // Preallocated memory may take some of the queues' part.
  const size_t region = config.pool.region_size;
  const size_t preallocated =
      (std::min(config.pool.preallocate, most) + region - 1) / region * region;
  return std::max({affordable, preallocated, smallest_max_size(config)});
}

// Each worker needs receive buffers of its own, so a small pool affords few.
uint32_t auto_workers(const Config& config, const Machine& machine) {
  size_t workers = std::min<size_t>(machine.processors, kMostAutoWorkers);
  if (config.wants_rdma()) {
    const size_t queue_bytes = rpc::MemoryBudget::of(config.pool).queue_bytes;
    workers = std::min(workers, queue_bytes / (2 * own_queue_bytes(config.rdma)));
  }
  return static_cast<uint32_t>(std::max<size_t>(workers, 1));
}

}  // namespace

Machine Machine::this_one() {
  cpu_set_t allowed;
  // The main thread's, since workers and the threads that they start may keep to one node.
  const bool known = sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0;
  return {.processors = known ? static_cast<unsigned>(CPU_COUNT(&allowed)) : CPU_SETSIZE,
          .rdma_devices = static_cast<unsigned>(rdmapool::Device::names().size()),
          .memory = rdmapool::memory_limits(),
          .descriptor_limit = conf::descriptor_limit()};
}

size_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

// Exports need most descriptors for files and locks. A proxy has none of those, and opens a
// connection to the upstream's NFS and to its MOUNT for each client's.
rpc::DescriptorShare descriptor_share(const Config& config, size_t descriptor_limit) {
  if (config.is_only_proxy()) return {descriptor_limit / 4 * 3, 2};
  return {descriptor_limit / 4, 0};
}

void raise_resource_limits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

void enlarge_descriptor_table() {
  constexpr size_t kUsualMost = 65536;
  const io::Fd any(::open("/", O_PATH | O_CLOEXEC));
  const int highest = static_cast<int>(std::min(descriptor_limit(), kUsualMost)) - 1;
  const io::Fd high(::fcntl(any.get(), F_DUPFD_CLOEXEC, highest));
}

size_t smallest_max_size(const Config& config) {
  rdmapool::PoolSettings pool = config.pool;
  pool.max_size = rpc::MemoryBudget::smallest_max_size(pool.region_size);
  if (config.server.rdma == RdmaMode::kOff) return pool.max_size;
  while (rpc::MemoryBudget::of(pool).queue_bytes < frugal_queue_bytes(config.rdma)) {
    pool.max_size += pool.region_size;
  }
  return pool.max_size;
}

Config resolve_auto(Config config, const Machine& machine) {
  if (config.pool.max_size == rdmapool::kAutoMaxSize) {
    config.pool.max_size = auto_max_size(config, machine);
  }
  if (config.server.workers == kAutomatic) config.server.workers = auto_workers(config, machine);
  return config;
}

std::optional<std::string> preallocation_problem(const Config& config, const Machine& machine) {
  using rdmapool::format_size;
  const size_t bytes = config.pool.preallocate;
  // Pinned pages cannot be taken back, so the rest of the process needs some too.
  const size_t most =
      machine.memory.available_bytes / 8 * 7 / kFullTransferBytes * kFullTransferBytes;
  if (bytes > most) {
    return fmt::format("preallocate: {} does not fit in memory, which has room for {}; lower it",
                       format_size(bytes), format_size(most));
  }
  const std::optional<size_t> limit = machine.memory.lockable_bytes;
  if (config.wants_rdma() && machine.rdma_devices > 0 && limit && bytes > *limit) {
    return fmt::format(
        "preallocate: {} is more than the lock limit of {}; lower it, or raise "
        "LimitMEMLOCK= or ulimit -l",
        format_size(bytes), format_size(*limit));
  }
  return std::nullopt;
}

Budget Budget::of(const Config& config, const Machine& machine) {
  const auto shares = rpc::MemoryBudget::of(config.pool);
  const size_t region = config.pool.region_size;
  Budget budget{.queue_bytes = shares.queue_bytes,
                .call_bytes = shares.call_bytes,
                .per_client_bytes = shares.per_client_bytes,
                .largest_call_bytes = kFullTransferBytes};
  count_connections(budget, config, machine);
  // A buffer never spans two regions.
  const size_t span = (kFullTransferBytes + region - 1) / region * region;
  budget.largest_calls = shares.call_bytes / span * (span / kFullTransferBytes);
  budget.largest_calls_per_client =
      std::min(budget.largest_calls, shares.per_client_bytes / kFullTransferBytes);
  count_locked_memory(budget, config, machine);
  budget.descriptor_limit = machine.descriptor_limit;
  budget.tcp_connections = most_connections(config, machine, rpc::Transport::kTcp);
  const size_t rdma_connections =
      config.wants_rdma() ? std::max(budget.connections, budget.shared_connections) : 0;
  const size_t spare_bytes =
      config.wants_rdma() ? spare_completion_bytes(config, machine, machine.memory.lockable_bytes)
                          : 0;
  budget.process = ProcessMemory::of(config, machine.descriptor_limit, budget.tcp_connections,
                                     rdma_connections, spare_bytes);
  return budget;
}

}  // namespace server::conf
