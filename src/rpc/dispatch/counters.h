// What one worker has done. It writes these; any thread may read them.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "io/counter.h"
#include "io/time.h"

namespace rpc {

struct TransportCounters {
  io::Counter connections;  // Open now.
  io::Counter accepted;
  io::Counter refused;
  io::Counter calls;
  io::Counter received_bytes;
  io::Counter sent_bytes;
  io::Counter protocol_errors;
  io::Counter stalls;  // Connections closed for making no progress.
  // Payload that passed through a user-space copy, in place of going straight to its buffer.
  io::Counter copied_payload_bytes;
};

struct Counters {
  TransportCounters tcp;
  TransportCounters rdma;
  TransportCounters udp;
  io::Counter read_chunks;
  io::Counter write_chunks;
  io::Counter reply_chunks;
  io::Counter replayed_replies;  // Answered from the reply cache.
};

struct ProcedureCounters {
  static constexpr size_t kBuckets = 24;

  io::Counter calls;
  io::Counter total_nanoseconds;
  // Bucket i counts calls that took under 2^i microseconds, and were not in an earlier one. The
  // last also counts all slower calls.
  std::array<io::Counter, kBuckets> latency;

  static size_t bucket_of(uint64_t nanoseconds) {
    return std::min<size_t>(std::bit_width(nanoseconds / 1000), kBuckets - 1);
  }
  void record(io::Duration elapsed);
};

}  // namespace rpc
