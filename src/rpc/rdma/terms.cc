#include "rpc/rdma/terms.h"

#include <fmt/core.h>

#include <fstream>

namespace rpc::rdma {
namespace {

// Some iWARP drivers report their own card's depth as the client's, and a client that gets more
// Reads than it can hold disconnects. Every iWARP card holds this many.
constexpr uint32_t kIwarpReads = 32;

std::string lock_limit_remedy(const Settings& settings, size_t limit) {
  return fmt::format(
      "each connection locks about {} beside the pool, and the lock limit "
      "(RLIMIT_MEMLOCK) is {}: raise LimitMEMLOCK= or ulimit -l, or lower max_size "
      "or credits",
      rdmapool::format_size(settings.device_queue_bytes()), rdmapool::format_size(limit));
}

size_t pinned_bytes() {
  std::ifstream status("/proc/self/status");
  size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmPin:" && status >> kibibytes) break;
  }
  return kibibytes << 10;
}

// Measured, because cards differ, and software devices lock nothing. Queues may have what a full
// pool leaves of the limit, and a quarter of it in any case.
bool queues_crowd_out_pool(const rdmapool::Pool& pool, size_t limit) {
  const rdmapool::PoolStats before = pool.stats();
  const size_t pinned = pinned_bytes();
  const size_t by_pool = std::max(before.locked_bytes, pool.stats().locked_bytes);
  const size_t for_pool =
      std::min(std::min(pool.settings().max_size, limit) * before.devices, limit / 4 * 3);
  return pinned > by_pool + (limit - for_pool);
}

// Verbs cannot be asked for this limit, and providers differ in the error that they give for it.
io::Result<OpenQueues> open_with_longest_inline(Link& link, QueueDepths wanted,
                                                ReceiveTarget* shared,
                                                CompletionSource& completions) {
  for (const uint32_t bytes : {Settings::kInlineSendBytes, 208U, 96U, 64U}) {
    wanted.inline_send_bytes = bytes;
    if (auto queues = link.open(wanted, shared, completions)) return queues;
  }
  wanted.inline_send_bytes = 0;
  return link.open(wanted, shared, completions);
}

}  // namespace

io::Error explain_queue_failure(const io::Error& error, const Settings& settings) {
  const int code = error.code();
  if (code == EMFILE || code == ENFILE) {
    return {code, fmt::format("{}; raise LimitNOFILE= or ulimit -n", error.message())};
  }
  if (code != ENOMEM && code != EPERM && code != EAGAIN && code != ENOSPC) return error;
  const std::optional<size_t> limit = rdmapool::memory_limits().lockable_bytes;
  return {code, fmt::format("{}; {}, or the device has no queue left (max_qp and max_cq in "
                            "ibv_devinfo -v)",
                            error.message(),
                            limit ? lock_limit_remedy(settings, *limit)
                                  : "with no lock limit (RLIMIT_MEMLOCK), memory has run out")};
}

QueueDepths queue_depths_for(const Settings& settings, const DeviceTraits& device, bool is_shared) {
  const uint32_t most = std::min(device.max_queue_depth, device.max_completions / 2);
  return {std::min(settings.send_depth(), most),
          is_shared ? settings.shared_receive_depth() : std::min(settings.receives(), most)};
}

uint32_t reads_in_flight_for(const ConnectRequest& request) {
  const uint32_t agreed = std::min(request.max_reads, request.device.max_reads);
  return request.device.is_iwarp ? std::min(agreed, kIwarpReads) : agreed;
}

io::Result<OpenQueues> open_queues(Link& link, QueueDepths wanted, ReceiveTarget* shared,
                                   CompletionSource& completions, const Settings& settings,
                                   const rdmapool::Pool& pool) {
  auto queues = open_with_longest_inline(link, wanted, shared, completions);
  if (!queues) return explain_queue_failure(queues.error(), settings);
  const std::optional<size_t> limit = rdmapool::memory_limits().lockable_bytes;
  if (limit && queues_crowd_out_pool(pool, *limit)) {
    return io::Error(ENOMEM, "the rest of the lock limit is kept for the pool; " +
                                 lock_limit_remedy(settings, *limit));
  }
  return queues;
}

}  // namespace rpc::rdma
