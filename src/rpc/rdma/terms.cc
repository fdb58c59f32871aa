#include "rpc/rdma/terms.h"

#include <fmt/core.h>
#include <rdmapool/settings.h>

namespace rpc::rdma {
namespace {

// Some iWARP drivers report their own card's depth as the client's, and a client that gets more
// Reads than it can hold disconnects. Every iWARP card holds this many.
constexpr uint32_t kIwarpReads = 32;

}  // namespace

QueueDepths queue_depths_for(const Settings& settings, const DeviceTraits& device, bool is_shared) {
  const uint32_t most = std::min(device.max_queue_depth, device.max_completions / 2);
  return {std::min(settings.send_depth(), most),
          is_shared ? settings.shared_receive_depth() : std::min(settings.receives(), most)};
}

uint32_t reads_in_flight_for(const ConnectRequest& request) {
  const uint32_t agreed = std::min(request.max_reads, request.device.max_reads);
  return request.device.is_iwarp ? std::min(agreed, kIwarpReads) : agreed;
}

io::Error explain_queue_failure(const io::Error& error, const Settings& settings) {
  const int code = error.code();
  if (code == EMFILE || code == ENFILE) {
    return {code, fmt::format("{}; raise LimitNOFILE= or ulimit -n", error.message())};
  }
  if (code != ENOMEM && code != EPERM && code != EAGAIN && code != ENOSPC) return error;
  constexpr std::string_view kDeviceLimits = "max_qp and max_cq in ibv_devinfo -v";
  const std::optional<size_t> limit = rdmapool::memory_limits().lockable_bytes;
  if (!limit) {
    return {code, fmt::format("{}; the lock limit (RLIMIT_MEMLOCK) does not apply, so the device "
                              "has no queue left ({}), or the machine no memory",
                              error.message(), kDeviceLimits)};
  }
  return {code,
          fmt::format("{}; each connection locks about {} beside the pool, and the lock limit "
                      "(RLIMIT_MEMLOCK) is {}: raise LimitMEMLOCK= or ulimit -l, or lower "
                      "max_size or credits (else see {})",
                      error.message(), rdmapool::format_size(settings.device_queue_bytes()),
                      rdmapool::format_size(*limit), kDeviceLimits)};
}

}  // namespace rpc::rdma
