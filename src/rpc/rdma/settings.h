// The [rdma] section of the conf file, and the sizes that follow from it.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace rpc::rdma {

struct Settings {
  static constexpr uint32_t kMaxCredits = 1024;
  static constexpr uint32_t kInlineUnitBytes = 1024;  // inline_bytes is a multiple of this.
  static constexpr uint32_t kMaxInlineBytes = 64 << 10;
  static constexpr uint8_t kMaxAckTimeout = 31;
  // Calls from the server that a client may have to answer at once.
  static constexpr uint32_t kBackchannelCredits = 2;
  // What a receive queue has when the pool cannot spare a full set, or nobody needs one.
  static constexpr uint32_t kFrugalReceives = 16;
  // Connections on one shared receive queue, while the pool can afford another queue.
  static constexpr uint32_t kSharersOfQueue = 8;
  // The longest Send that goes in its work request. It fills a slot of 512 bytes on mlx5.
  static constexpr uint32_t kInlineSendBytes = 316;
  static constexpr size_t kCompletionBytes = 64;

  uint32_t credits = 64;
  uint32_t inline_bytes = 4096;
  bool shared_receive_queue = true;    // Where the device has one.
  bool remote_invalidation = true;     // Where the device and the client have it.
  std::optional<uint8_t> tos;          // iWARP only: on RoCE the client's request sets it.
  std::optional<uint8_t> ack_timeout;  // 4.096 us times two to this power. Not on iWARP.
  bool relaxed_ordering = true;        // Where the device has it.
  bool numa_affinity = true;           // Workers and memory keep to the card's node.
  // How long a worker goes on polling after a completion, before it sleeps.
  std::chrono::microseconds busy_poll{0};
  // Not every driver reports that a queue pair is done with its shared receive queue.
  std::chrono::milliseconds receive_drain_limit{100};

  // A Write and a Send for each credit.
  uint32_t send_depth() const { return std::max(2 * credits, 32U); }
  // Registered memory that each connection sends from.
  size_t send_ring_bytes() const { return 4 * size_t{inline_bytes}; }

  // A full set: a receive for each of one connection's credits.
  uint32_t receives() const { return credits + kBackchannelCredits; }
  size_t receive_set_bytes() const { return size_t{receives()} * inline_bytes; }
  uint32_t frugal_receives() const { return std::min(receives(), kFrugalReceives); }
  size_t frugal_receive_bytes() const { return size_t{frugal_receives()} * inline_bytes; }
  uint32_t shared_receive_depth() const { return frugal_receives() + kSharersOfQueue * receives(); }

  // The most entries that one connection needs in a completion queue, as a card rounds them up.
  uint32_t completions_of_connection() const {
    const uint32_t most_receives = shared_receive_queue ? shared_receive_depth() : receives();
    return std::bit_ceil(send_depth() + most_receives + 1);
  }
  // In a worker's first completion queue on a device. A lock limit makes it small.
  size_t first_completions(std::optional<size_t> lock_limit) const {
    return size_t{completions_of_connection()} * (lock_limit ? 2 : 8);
  }

  // What a card locks for one connection's queues, outside the pool. The sizes are mlx5's, which
  // rounds each queue up to a power of two.
  size_t device_queue_bytes() const {
    constexpr size_t kSendSlotBytes = 512;
    constexpr size_t kReceiveSlotBytes = 32;
    constexpr size_t kPageBytes = 4096;
    return std::bit_ceil(send_depth()) * kSendSlotBytes +
           std::max(std::bit_ceil(receives()) * kReceiveSlotBytes, kPageBytes) +
           std::max(completions_of_connection() * kCompletionBytes, kPageBytes);
  }
  // What it locks beside that for each worker: room in a completion queue for connections to come.
  size_t spare_completion_bytes(std::optional<size_t> lock_limit) const {
    return (first_completions(lock_limit) - completions_of_connection()) * kCompletionBytes;
  }
};

}  // namespace rpc::rdma
