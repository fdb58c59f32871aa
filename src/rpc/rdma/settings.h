// The [rdma] section of the conf file.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rpc::rdma {

struct Settings {
  static constexpr uint32_t kMaxCredits = 1024;
  static constexpr uint32_t kInlineUnitBytes = 1024;  // inline_bytes is a multiple of this.
  static constexpr uint32_t kMaxInlineBytes = 64 << 10;
  // Calls from the server that a client may have to answer at once.
  static constexpr uint32_t kBackchannelCredits = 2;

  uint32_t credits = 64;
  uint32_t inline_bytes = 4096;
  bool shared_receive_queue = true;  // Where the device has one.
  bool remote_invalidation = true;   // Where the device and the client have it.

  // What a connection gets when the pool's budget for queues is half spent.
  static constexpr uint32_t kFrugalReceives = 16;

  // Registered memory that each connection sends from.
  size_t send_ring_bytes() const { return 4 * size_t{inline_bytes}; }
  // One connection's receives. Up to kSharedReceiveSets of these serve all of a worker's
  // connections on a device with a shared receive queue.
  uint32_t receives() const { return credits + kBackchannelCredits; }
  size_t receive_set_bytes() const { return size_t{receives()} * inline_bytes; }
  static constexpr size_t kSharedReceiveSets = 4;
};

}  // namespace rpc::rdma
