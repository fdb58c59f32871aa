#include "rpc/dispatch/counters.h"

namespace rpc {

void ProcedureCounters::record(io::Duration elapsed) {
  const auto nanoseconds = static_cast<uint64_t>(std::chrono::nanoseconds(elapsed).count());
  calls.add();
  total_nanoseconds.add(nanoseconds);
  latency[bucket_of(nanoseconds)].add();
}

}  // namespace rpc
