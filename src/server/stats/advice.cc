#include <fmt/core.h>

#include <algorithm>

#include "server/stats/snapshot.h"

namespace server::stats {
namespace {

using rdmapool::format_size;

// Below these, a burst or two explains the figures, and no setting is at fault.
constexpr uint64_t kFewWaits = 20;
constexpr uint64_t kCallsPerTolerableWait = 1000;
constexpr uint64_t kFewDeregistrations = 50;
constexpr uint64_t kTolerableTurnovers = 4;
constexpr double kTolerableDeregistrationsPerSecond = 1;

uint64_t all_calls(const Snapshot& snapshot) {
  uint64_t calls = 0;
  for (rpc::Endpoint* endpoint : snapshot.endpoints) {
    calls += endpoint->counters().tcp.calls.get() + endpoint->counters().rdma.calls.get();
  }
  return calls;
}

bool has_churn(const Snapshot& snapshot) {
  const uint64_t released = snapshot.pool.deregistrations;
  // Regions grow with the pool: after about a hundred, they are of the largest size.
  constexpr uint64_t kGrowingRegions = 100;
  constexpr uint64_t kLargestRegionBytes = uint64_t{64} << 20;
  const uint64_t peak_bytes = snapshot.pool.peak_registered_bytes;
  const uint64_t peak_regions = std::min(peak_bytes / snapshot.pool_settings.region_size,
                                         kGrowingRegions + peak_bytes / kLargestRegionBytes);
  return released >= std::max(kFewDeregistrations, kTolerableTurnovers * peak_regions) &&
         static_cast<double>(released) >
             kTolerableDeregistrationsPerSecond * snapshot.uptime_seconds;
}

std::string cure_for_churn(const Snapshot& snapshot) {
  const rdmapool::PoolSettings& settings = snapshot.pool_settings;
  if (settings.strategy == rdmapool::Strategy::kDirect) return "set strategy = fit";
  if (settings.max_unused < snapshot.pool.peak_registered_bytes) {
    return fmt::format("raise max_unused from {} to {}, or lengthen trim_delay",
                       format_size(settings.max_unused),
                       format_size(snapshot.pool.peak_registered_bytes));
  }
  return fmt::format("raise max_size from {} to {}", format_size(settings.max_size),
                     format_size(2 * settings.max_size));
}

// Data that was fetched again after an eviction is what a larger cache would have saved.
std::optional<std::string> advice_on_cache(const Upstream& upstream, size_t max_size) {
  constexpr uint64_t kTolerablePart = 10;
  const nfs::proxy::CacheStats& cache = upstream.figures.cache;
  const uint64_t read_bytes = cache.saved_bytes + cache.fetched_bytes;
  if (cache.size_bytes == 0 || cache.refetched_bytes <= read_bytes / kTolerablePart) return {};
  const bool pool_is_the_limit = cache.evictions_for_calls > cache.evictions / 2;
  const size_t limit = pool_is_the_limit ? max_size : cache.size_bytes;
  return fmt::format(
      "{}% of what clients read from {} had been evicted from its cache; raise {} from {} to {}",
      cache.refetched_bytes / std::max<uint64_t>(read_bytes / 100, 1),
      upstream.name.empty() ? "the upstream" : upstream.name,
      pool_is_the_limit ? "max_size" : "cache_size", format_size(limit), format_size(2 * limit));
}

}  // namespace

std::vector<std::string> advice_for(const Snapshot& snapshot) {
  std::vector<std::string> advice = snapshot.portmap_notices;
  const size_t max_size = snapshot.pool_settings.max_size;
  const uint64_t waits = snapshot.memory.waits;
  if (snapshot.pool.refused_registrations > 0) {
    advice.push_back(fmt::format(
        "{} registrations were refused; raise the lock limit (LimitMEMLOCK=, ulimit -l), or lower "
        "max_size from {}",
        snapshot.pool.refused_registrations, format_size(max_size)));
  } else if (waits >= kFewWaits && waits * kCallsPerTolerableWait >= all_calls(snapshot)) {
    advice.push_back(fmt::format("{} calls waited for memory; raise max_size from {} to {}", waits,
                                 format_size(max_size), format_size(2 * max_size)));
  }
  if (has_churn(snapshot)) {
    advice.push_back(fmt::format("{} regions were registered and released again; {}",
                                 snapshot.pool.deregistrations, cure_for_churn(snapshot)));
  }
  const size_t queue_budget = rpc::MemoryBudget::of(snapshot.pool_settings).queue_bytes;
  if (snapshot.memory.queue_bytes > queue_budget / 10 * 9) {
    advice.emplace_back(
        "RDMA connections hold nearly all of their share of the pool, so new ones may be refused; "
        "raise max_size, or lower credits");
  }
  for (const Upstream& upstream : snapshot.upstreams) {
    if (auto more = advice_on_cache(upstream, max_size)) advice.push_back(std::move(*more));
  }
  return advice;
}

}  // namespace server::stats
