// The benchmark's workloads, as seeded streams of operations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace pool_bench {

inline constexpr uint32_t kKiB = 1024;
inline constexpr uint32_t kMiB = 1024 * kKiB;

enum class Pattern : uint8_t {
  kReplace,  // Each thread frees one of its own buffers at random, and allocates another.
  kHandoff,  // One thread allocates into a ring of slots, and a second frees.
  kReplay,   // The server's trace, over and over.
};

// A share of a workload's allocations, spread evenly between two sizes.
struct SizeBand {
  uint32_t percent;
  uint32_t least_bytes;
  uint32_t most_bytes;
};

// Who runs a workload in a whole run. Each includes those before it.
enum class Field : uint8_t { kRivals, kStrategies, kEveryone };

struct Workload {
  std::string_view name;
  std::span<const SizeBand> sizes;
  uint32_t slots;  // For each thread.
  Pattern pattern = Pattern::kReplace;
  size_t threads = 1;
  uint32_t long_lived_mebibytes = 0;  // In buffers of 1 MiB, beside the slots.
  bool two_partitions = false;
  const char* setting = nullptr;
  Field field = Field::kRivals;
  bool must_lead = false;  // The target is a multiple of the rivals' speed, and not only theirs.
  bool shows_memory = false;
  bool has_memory_target = false;
};

std::span<const Workload> workloads();
// Null if there is none.
const Workload* find_workload(std::string_view name);

// Operation i allocates sizes[i] bytes into slots[i]. In a replay, a size of 0 frees the slot.
struct Batch {
  const uint32_t* slots;
  const uint32_t* sizes;
  size_t count;

  Batch part(size_t first, size_t length) const { return {slots + first, sizes + first, length}; }
};

// Slots and sizes that were drawn beforehand, so that no timed loop has to. Threads share it.
class Script {
 public:
  static constexpr size_t kBatchOperations = 1024;

  explicit Script(const Workload& workload);

  const Workload& workload() const { return workload_; }
  // One allocation for each slot. Empty unless the pattern is kReplace.
  Batch filling() const;
  // Pairs a random stretch of the slots with a random stretch of the sizes, and advances `seed`.
  // Batches thus hardly ever repeat, and a warm pool still meets new peaks.
  Batch next(uint64_t& seed) const;
  size_t allocations_in_batch() const { return allocations_in_batch_; }

 private:
  const Workload& workload_;
  std::vector<uint32_t> slots_in_order_;
  std::vector<uint32_t> slots_;
  std::vector<uint32_t> sizes_;
  size_t allocations_in_batch_ = kBatchOperations;
};

inline uint64_t first_seed(size_t thread) { return thread + 1; }

// The most requested bytes that are live while each thread runs its number of batches. It is exact
// for one thread. Several are taken to alternate by batch, and a handoff's ring to be full.
size_t peak_live_bytes(const Script& script, std::span<const uint64_t> batches_of_thread);

}  // namespace pool_bench
