#include "nfs/proxy/counters.h"

namespace nfs::proxy {

void Stats::add_counts(const Stats& other) {
  for (const auto count :
       {&Stats::connects, &Stats::connect_failures, &Stats::connections_lost,
        &Stats::forwarded_calls, &Stats::replies, &Stats::drained_replies, &Stats::dropped_replies,
        &Stats::refused_calls, &Stats::squashed_calls, &Stats::callbacks, &Stats::callback_replies,
        &Stats::pooled_reply_bytes, &Stats::copied_reply_bytes, &Stats::refused_changes}) {
    this->*count += other.*count;
  }
  for (const auto count :
       {&CacheStats::hits, &CacheStats::misses, &CacheStats::outdated_hits,
        &CacheStats::trusted_answers, &CacheStats::saved_bytes, &CacheStats::fetched_bytes,
        &CacheStats::refetched_bytes, &CacheStats::unsettled_bytes, &CacheStats::evictions,
        &CacheStats::evictions_for_calls}) {
    cache.*count += other.cache.*count;
  }
}

void Stats::add_levels(const Stats& other) {
  connections += other.connections;
  calls_in_flight += other.calls_in_flight;
  cache.size_bytes += other.cache.size_bytes;
  cache.used_bytes += other.cache.used_bytes;
}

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
