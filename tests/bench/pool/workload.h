// The benchmark's workloads, as seeded streams of operations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace pool_bench {

enum class Workload : uint8_t { kFixed, kMixed, kMany, kHandoff };
inline constexpr Workload kWorkloads[] = {Workload::kFixed, Workload::kMixed, Workload::kMany,
                                          Workload::kHandoff};

const char* name_of(Workload workload);
size_t slots_of(Workload workload);

// Free the buffer in `slot`, allocate `bytes` there, and read the key.
struct Operation {
  uint32_t slot;
  uint32_t bytes;
};

// One thread's stream. It never repeats, so a warm pool still meets new peaks.
class Stream {
 public:
  Stream(Workload workload, uint64_t seed);

  // The first call gives one operation for each slot.
  const std::vector<Operation>& next(size_t count);
  const std::vector<Operation>& current() const { return operations_; }

 private:
  uint32_t between(uint32_t least, uint32_t most);
  uint32_t next_size();

  Workload workload_;
  uint64_t state_;
  bool filled_ = false;
  std::vector<Operation> operations_;
};

// The most that one stream has had live, by requested size.
class LiveBytes {
 public:
  explicit LiveBytes(Workload workload) : sizes_(slots_of(workload)) {}

  void apply(const std::vector<Operation>& operations);
  size_t peak() const { return peak_; }

 private:
  std::vector<uint32_t> sizes_;
  size_t now_ = 0;
  size_t peak_ = 0;
};

}  // namespace pool_bench
