// Two connected queue pairs on one device, to see which bytes a key really names.
#pragma once

#include <rdmapool/verbs.h>

#include <memory>
#include <optional>
#include <string>

#include "tests/rdma/cache/memory.h"

namespace rdmapool::testing {

// Aborts if the device fails it.
class Loopback {
 public:
  explicit Loopback(const std::shared_ptr<ProtectionDomain>& domain);

  // What the peer receives.
  std::string send(const void* address, size_t bytes, LocalKey key);

  // Binds a type 1 window for remote reads.
  void bind(ibv_mw* window, ibv_mr* mr, const void* address, size_t bytes);
  // What the peer reads. Nothing if it is denied, which ends the connection.
  std::optional<std::string> read(const void* address, size_t bytes, RemoteKey key);

 private:
  static constexpr size_t kInboxBytes = 64 * kKiB;

  using CompletionQueue = std::unique_ptr<ibv_cq, decltype(&ibv_destroy_cq)>;
  using QueuePair = std::unique_ptr<ibv_qp, decltype(&ibv_destroy_qp)>;

  QueuePair make_queue_pair(ibv_pd* pd) const;
  ibv_wc next_completion();

  Mapping inbox_{kInboxBytes};
  std::shared_ptr<MemoryRegion> inbox_region_;
  CompletionQueue completions_;
  QueuePair sender_;
  QueuePair receiver_;
};

}  // namespace rdmapool::testing
