// The allocators that are compared, behind one interface that is outside the timed loops.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tests/bench/pool/workload.h"

namespace pool_bench {

inline constexpr size_t kMostThreads = 2;

struct Registered {
  size_t peak_bytes;
  uint64_t registrations;
};

// One allocator with one workload's live buffers. `thread` selects a set of slots.
class Contender {
 public:
  virtual ~Contender() = default;

  virtual void replace(size_t thread, std::span<const Operation> operations) = 0;
  // The two halves of `replace`, for different threads. Both use the first set of slots.
  virtual void allocate(std::span<const Operation> operations) = 0;
  virtual void free(std::span<const Operation> operations) = 0;

  // Writes to each page of a buffer, as a program would.
  virtual void touch(const Operation& operation) = 0;
  // Empty for an allocator that registers nothing.
  virtual std::optional<Registered> registered() const = 0;
};

struct Entrant {
  const char* name;
  // Null if the allocator cannot run the workload.
  std::unique_ptr<Contender> (*make)(Workload workload);
};

std::span<const Entrant> entrants();

}  // namespace pool_bench
