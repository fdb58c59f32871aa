// The clock, and the distribution of single operations' times.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdint>

namespace pool_bench {

using Clock = std::chrono::steady_clock;

inline double nanoseconds_in(Clock::duration time) {
  return std::chrono::duration<double, std::nano>(time).count();
}

// Counts times in bins that are at most a 64th of their value wide.
class Latencies {
 public:
  // The time includes one reading of the clock.
  template <class Operation>
  [[gnu::always_inline]] void time(Operation operation) {
    const Clock::time_point start = Clock::now();
    operation();
    add(Clock::now() - start);
  }

  void add(std::chrono::nanoseconds time) {
    const uint64_t nanoseconds = time.count();
    const size_t shift = std::bit_width(nanoseconds / (2 * kBinsInOctave));
    ++counts_[shift * kBinsInOctave + (nanoseconds >> shift)];
    longest_ = std::max(longest_, nanoseconds);
  }

  void add(const Latencies& other) {
    for (size_t bin = 0; bin < counts_.size(); ++bin) counts_[bin] += other.counts_[bin];
    longest_ = std::max(longest_, other.longest_);
  }

  // The 99.9th percentile, as the upper edge of its bin.
  double tail_nanoseconds() const {
    uint64_t all = 0;
    for (const uint64_t count : counts_) all += count;
    size_t bin = 0;
    for (uint64_t seen = counts_[0]; seen < all - all / 1000;) seen += counts_[++bin];
    const size_t shift = std::max<size_t>(bin / kBinsInOctave, 1) - 1;
    return static_cast<double>(((bin - shift * kBinsInOctave + 1) << shift) - 1);
  }

  double longest_nanoseconds() const { return static_cast<double>(longest_); }

 private:
  static constexpr size_t kBinsInOctave = 64;

  std::array<uint64_t, 64 * kBinsInOctave> counts_{};
  uint64_t longest_ = 0;
};

}  // namespace pool_bench
