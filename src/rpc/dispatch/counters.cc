#include "rpc/dispatch/counters.h"

#include <algorithm>
#include <bit>

namespace rpc {

void ProcedureCounters::record(io::Duration elapsed) {
  const auto nanoseconds = static_cast<uint64_t>(std::chrono::nanoseconds(elapsed).count());
  calls.add();
  total_nanoseconds.add(nanoseconds);
  latency[std::min<size_t>(std::bit_width(nanoseconds / 1000), kBuckets - 1)].add();
}

}  // namespace rpc
