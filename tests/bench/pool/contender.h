// The allocators that are compared, behind one interface that is outside the timed loops.
#pragma once

#include <memory>
#include <optional>

#include "tests/bench/pool/timing.h"
#include "tests/bench/pool/workload.h"

namespace pool_bench {

struct PoolCounters {
  size_t peak_registered_bytes = 0;
  uint64_t registrations = 0;
  std::optional<uint64_t> cache_drains;
};

// One allocator with one workload's live buffers. `thread` selects a set of slots. Unless
// `latencies` is null, each operation is timed by itself.
class Contender {
 public:
  virtual ~Contender() = default;

  virtual void allocate_long_lived() = 0;
  virtual void replace(size_t thread, Batch batch, Latencies* latencies) = 0;
  virtual void replay(Batch batch, Latencies* latencies) = 0;
  // The two halves of `replace`, for different threads. Both use the first set of slots.
  virtual void allocate(Batch batch, Latencies* latencies) = 0;
  virtual void free(Batch batch, Latencies* latencies) = 0;

  // Writes to each page of a buffer, as a program would.
  virtual void touch(uint32_t slot, size_t bytes) = 0;
  // Empty for an allocator that registers nothing.
  virtual std::optional<PoolCounters> counters() const = 0;
};

struct Entrant {
  std::string_view name;
  Field field;
  // Null if the allocator cannot run the workload.
  std::unique_ptr<Contender> (*make)(const Workload& workload);
};

inline constexpr size_t kEntrantCount = 11;
std::span<const Entrant, kEntrantCount> entrants();

}  // namespace pool_bench
