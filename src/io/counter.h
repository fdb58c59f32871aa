#pragma once

#include <atomic>
#include <cstdint>

namespace io {

// A statistic that one thread changes and any thread reads, at the cost of a plain add.
class Counter {
 public:
  void add(uint64_t amount = 1) { value_.store(get() + amount, std::memory_order_relaxed); }
  void subtract(uint64_t amount = 1) { value_.store(get() - amount, std::memory_order_relaxed); }
  uint64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

}  // namespace io
