#include "rpc/memory/budget.h"

#include <algorithm>

namespace rpc {
namespace {

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

MemoryBudget MemoryBudget::of(const rdmapool::PoolSettings& settings) {
  const size_t regions = settings.max_size / settings.region_size;
  const size_t largest_call = round_up(kMaxMessageBytes, settings.region_size);
  const size_t usable = regions * settings.region_size;
  const size_t beside_one_call = usable - std::min(usable, largest_call);
  MemoryBudget budget;
  budget.queue_bytes =
      std::min(beside_one_call, std::max<size_t>(regions / 4 * settings.region_size,
                                                 round_up(1 << 20, settings.region_size)));
  budget.call_bytes = usable - budget.queue_bytes;
  // Where the pool allows it, one address leaves room for another's largest call.
  const size_t beside_another = budget.call_bytes - std::min(budget.call_bytes, largest_call);
  budget.per_client_bytes =
      std::max(std::min(budget.call_bytes / 4 * 3, beside_another), kMaxMessageBytes);
  return budget;
}

size_t MemoryBudget::smallest_max_size(size_t region_size) {
  return round_up(1 << 20, region_size) + round_up(kMaxMessageBytes, region_size);
}

size_t footprint_of(size_t bytes, size_t region_bytes) {
  if (bytes <= region_bytes / 8) return bytes;
  return bytes > region_bytes ? round_up(bytes, region_bytes)
                              : region_bytes / (region_bytes / bytes);
}

}  // namespace rpc
