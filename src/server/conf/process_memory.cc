#include "server/conf/process_memory.h"

#include <algorithm>

#include "io/log_queue.h"
#include "io/task.h"
#include "nfs/access/client_names.h"
#include "nfs/local/handles/catalog.h"
#include "nfs/proxy/proxy.h"
#include "nfs/state/server_state.h"
#include "nfs/v3/mount/table.h"
#include "nfs/v3/nlm/service.h"
#include "nfs/v4/service.h"
#include "rpc/audit/queue.h"
#include "rpc/dispatch/recycled.h"
#include "rpc/dispatch/reply_cache.h"
#include "rpc/gss/service.h"
#include "rpc/memory/budget.h"
#include "rpc/memory/service_share.h"

namespace server::conf {
namespace {

constexpr size_t kKibibyte = 1 << 10;
constexpr size_t kMebibyte = 1 << 20;

// These are the limits of parts that keep theirs private.
constexpr size_t kMostCachedFiles = 16384;
constexpr size_t kListingIndexBytes = 128 * kMebibyte;
constexpr size_t kInodeSearchBytes = 128 * kMebibyte;
constexpr size_t kMostScrapes = 32;
constexpr size_t kMostBlockingThreads = 256;
constexpr size_t kMostOtherThreads = 72;  // Device threads, and those that there is one of.

// These are generous estimates of one object's size.
constexpr size_t kProgramBytes = 32 * kMebibyte;     // Code, libraries and the conf.
constexpr size_t kUsedStackBytes = 256 * kKibibyte;  // No code recurses on a client's input.
constexpr size_t kCachedFileBytes = 4 * kKibibyte;
constexpr size_t kMountRecordBytes = 1280;
constexpr size_t kNamedClientBytes = 4 * kKibibyte;
constexpr size_t kPoolBytesPerRecordByte = 32;
constexpr size_t kWorkersLoadBytes = 16 * kMebibyte;  // Its rows, and what all watchers keep of it.
constexpr size_t kScrapeBytes = 8 * kMebibyte;        // With every row of the load in it.

size_t heap_of_connections(const Config& config, size_t tcp, size_t rdma) {
  constexpr size_t kEach = rpc::HeapBudget::kConnectionBytes;
  const size_t upstream = config.upstreams.empty() ? 0 : 2 * kEach;
  const size_t all = std::min<size_t>(tcp + rdma, config.server.max_connections);
  return all * (kEach + upstream) + rdma * config.rdma.device_queue_bytes();
}

// What a worker keeps for its next calls, and the one reply that it may build before charging it.
size_t heap_of_worker(const Config& config) {
  using rpc::HeapBudget;
  const size_t rdma_call =
      config.wants_rdma()
          ? HeapBudget::kCallBytes + HeapBudget::kRdmaCallBytes + config.rdma.inline_bytes
          : 0;
  return io::kMaxKeptFrameBytes + rpc::kMaxSpareCalls * (HeapBudget::kCallBytes + rdma_call) +
         rpc::XdrWriter::kMaxSpareBlocks * rpc::XdrWriter::kSharedBlockBytes +
         nfs::v3::mount::MountTable::kDefaultCapacity * kMountRecordBytes +
         3 * rpc::kMaxMessageBytes;
}

size_t heap_of_names(const Config& config) {
  const auto has_groups = [](const auto& rule) { return !rule.clients.groups.empty(); };
  size_t tables = std::ranges::any_of(config.exports, has_groups) ? 1 : 0;
  for (const Upstream* upstream : config.distinct_upstreams()) {
    if (std::ranges::any_of(config.rules_of(*upstream), has_groups)) ++tables;
  }
  return tables * nfs::access::ClientNames::kMaxClients * kNamedClientBytes;
}

size_t heap_of_running_calls(const Config& config) {
  const rpc::HeapBudget heap;
  const size_t shares = config.distinct_upstreams().size();
  return (config.is_only_proxy() ? heap.running_for_strangers_bytes : heap.running_bytes) +
         (shares == 0 ? 0 : shares * rpc::ServiceShare::heap_bytes_of_each(shares));
}

size_t heap_of_caches(const Config& config, size_t pool_bytes) {
  size_t bytes = 0;
  for (const Upstream* upstream : config.distinct_upstreams()) {
    bytes += nfs::proxy::Proxy::most_record_bytes(upstream->proxy.cache, pool_bytes);
  }
  return bytes;
}

size_t memory_of_kerberos(const Config& config) {
  using nfs::v4::OwnerCache;
  using rpc::gss::Service;
  if (!config.wants_kerberos()) return 0;
  return Service::kMostBytes + 2 * OwnerCache::kBytesEachWay +
         (Service::kMostThreads + OwnerCache::kThreads) * kUsedStackBytes;
}

size_t heap_of_locks(size_t descriptor_limit) {
  namespace nlm = nfs::v3::nlm;
  const nfs::state::StateSettings limits;
  return limits.max_locks * nlm::kLockBytes + limits.max_waiters * nlm::kWaitBytes +
         nlm::max_shares(descriptor_limit) * nlm::kShareBytes;
}

}  // namespace

ProcessMemory ProcessMemory::of(const Config& config, size_t descriptor_limit,
                                size_t tcp_connections, size_t rdma_connections,
                                size_t spare_completion_bytes) {
  const rpc::HeapBudget heap;
  const size_t workers = config.server.workers;
  const size_t pool_bytes = std::min<size_t>(config.pool.max_size, SIZE_MAX / 4);
  const size_t cached_files = std::min(descriptor_limit / 3, kMostCachedFiles);
  const auto for_exports = [&config](size_t bytes) { return config.is_only_proxy() ? 0 : bytes; };

  ProcessMemory memory;
  memory.terms = {
      {"pool_bytes", "the pool and its records", pool_bytes + pool_bytes / kPoolBytesPerRecordByte},
      {"call_bytes", "calls and unread replies",
       heap_of_running_calls(config) + (config.wants_rdma() ? heap.waiting_bytes : 0)},
      {"connection_bytes", "connections",
       heap_of_connections(config, tcp_connections, rdma_connections) + spare_completion_bytes},
      {"worker_bytes", "workers' spare objects", workers * heap_of_worker(config)},
      {"statistics_bytes", "statistics",
       workers * kWorkersLoadBytes + (config.server.metrics ? kMostScrapes * kScrapeBytes : 0)},
      {"reply_cache_bytes", "reply cache", rpc::ReplyCache::most_bytes()},
      {"read_cache_bytes", "read caches' records", heap_of_caches(config, pool_bytes)},
      {"open_file_bytes", "open-file cache", for_exports(cached_files * kCachedFileBytes)},
      {"listing_index_bytes", "listing indexes", for_exports(kListingIndexBytes)},
      {"inode_search_bytes", "search for inodes", for_exports(kInodeSearchBytes)},
      {"catalog_bytes", "catalogs of names",
       for_exports(nfs::local::Catalog::Memory::kProcessBytes)},
      {"lock_bytes", "locks", for_exports(heap_of_locks(descriptor_limit))},
      {"nfs4_bytes", "NFSv4 clients and opens",
       for_exports(config.server.versions.has_4() ? nfs::v4::kMaxStateBytes : 0)},
      {"mount_table_bytes", "mount table",
       for_exports(nfs::v3::mount::MountTable::kDefaultCapacity * kMountRecordBytes)},
      {"client_name_bytes", "clients' names", heap_of_names(config)},
      {"kerberos_bytes", "Kerberos contexts and users", memory_of_kerberos(config)},
      {"audit_bytes", "audit log's queue",
       config.server.audit_log.empty() ? 0 : rpc::audit::QueueLimits().most_heap_bytes()},
      {"stack_bytes", "thread stacks",
       (workers + kMostBlockingThreads + kMostOtherThreads) * kUsedStackBytes},
      {"program_bytes", "the program and its log",
       kProgramBytes + 2 * io::LogQueue::kDefaultCapacityBytes},
  };
  for (const MemoryTerm& term : memory.terms) memory.total_bytes += term.bytes;
  const size_t slack_bytes = (memory.total_bytes - pool_bytes) / 4;
  memory.terms.push_back({"allocator_bytes", "gaps in the heap", slack_bytes});
  memory.total_bytes += slack_bytes;
  return memory;
}

}  // namespace server::conf
