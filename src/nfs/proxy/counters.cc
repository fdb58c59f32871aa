#include "nfs/proxy/counters.h"

namespace nfs::proxy {

Counters& AllCounters::add_worker() {
  const std::lock_guard lock(mutex_);
  return workers_.emplace_back();
}

Stats AllCounters::sum(const CacheStats& cache) const {
  const std::lock_guard lock(mutex_);
  Stats total{.cache = cache};
  for (const Counters& worker : workers_) {
    total.connections += worker.connections.get();
    total.calls_in_flight += worker.calls_in_flight.get();
    total.connects += worker.connects.get();
    total.connect_failures += worker.connect_failures.get();
    total.connections_lost += worker.connections_lost.get();
    total.forwarded_calls += worker.forwarded_calls.get();
    total.replies += worker.replies.get();
    total.drained_replies += worker.drained_replies.get();
    total.dropped_replies += worker.dropped_replies.get();
    total.refused_calls += worker.refused_calls.get();
    total.squashed_calls += worker.squashed_calls.get();
    total.callbacks += worker.callbacks.get();
    total.callback_replies += worker.callback_replies.get();
    total.pooled_reply_bytes += worker.pooled_reply_bytes.get();
    total.copied_reply_bytes += worker.copied_reply_bytes.get();
    total.refused_changes += worker.refused_changes.get();
    total.cache.trusted_answers += worker.trusted_answers.get();
  }
  return total;
}

}  // namespace nfs::proxy
