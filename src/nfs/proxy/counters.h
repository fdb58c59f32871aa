// What the proxy has done.
#pragma once

#include <deque>
#include <mutex>

#include "io/counter.h"

namespace nfs::proxy {

struct CacheStats {
  // Now.
  uint64_t size_bytes = 0;
  uint64_t used_bytes = 0;
  // Since the start.
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t outdated_hits = 0;    // The upstream said that the file had changed.
  uint64_t trusted_answers = 0;  // Calls that the upstream did not see.
  uint64_t saved_bytes = 0;
  uint64_t fetched_bytes = 0;
  uint64_t refetched_bytes = 0;  // Of those, what had been evicted. A larger cache would save them.
  uint64_t unsettled_bytes = 0;  // Of those, what was not kept because the file had just changed.
  uint64_t evictions = 0;
  uint64_t evictions_for_calls = 0;  // Of those, because the pool was full, and not the cache.
};

struct Stats {
  // Adds what `other` has counted since the start, and then what it has now.
  void add_counts(const Stats& other);
  void add_levels(const Stats& other);

  // Now.
  uint64_t connections = 0;
  uint64_t calls_in_flight = 0;  // Those that wait for a connection or for memory too.
  // Since the start.
  uint64_t connects = 0;
  uint64_t connect_failures = 0;
  uint64_t connections_lost = 0;
  uint64_t forwarded_calls = 0;
  uint64_t replies = 0;
  uint64_t drained_replies = 0;  // Came after their client's connection had closed.
  uint64_t dropped_replies = 0;  // Matched no call, or were too large.
  uint64_t refused_calls = 0;
  uint64_t squashed_calls = 0;
  uint64_t callbacks = 0;
  uint64_t callback_replies = 0;
  uint64_t pooled_reply_bytes = 0;  // Read from the upstream into pool buffers.
  uint64_t copied_reply_bytes = 0;  // Of those, read ahead and then copied.
  uint64_t refused_changes = 0;     // By read_only.
  CacheStats cache;
};

// One worker's share of Stats.
struct Counters {
  io::Counter connections;
  io::Counter calls_in_flight;
  io::Counter connects;
  io::Counter connect_failures;
  io::Counter connections_lost;
  io::Counter forwarded_calls;
  io::Counter replies;
  io::Counter drained_replies;
  io::Counter dropped_replies;
  io::Counter refused_calls;
  io::Counter squashed_calls;
  io::Counter callbacks;
  io::Counter callback_replies;
  io::Counter pooled_reply_bytes;
  io::Counter copied_reply_bytes;
  io::Counter refused_changes;
  io::Counter trusted_answers;
};

// Thread-safe.
class AllCounters {
 public:
  // They last as long as this does.
  Counters& add_worker();
  Stats sum(const CacheStats& cache) const;

 private:
  mutable std::mutex mutex_;
  std::deque<Counters> workers_;
};

}  // namespace nfs::proxy
