// What one thread's slow registrations cost another thread of the same pool.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace pool_bench {

struct StallCase {
  const char* description;
  std::string_view workload;
  size_t alignment = 0;
};

// The last is there to miss the thread's cache, whatever sizes that keeps.
inline constexpr StallCase kStallCases[] = {
    {"`fixed`", "fixed"},
    {"`mixed`", "mixed"},
    {"`fixed-4m`", "fixed-4m"},
    {"`large`", "large"},
    {"`fixed`, aligned to 64 KiB", "fixed", 65536},
};

struct StallFigures {
  struct Times {
    double tail_nanoseconds;
    double longest_nanoseconds;
  };
  Times quiet;
  Times disturbed;
  uint64_t slow_registrations;
  uint64_t own_registrations;  // Operations that needed a region after all, and are left out.
};

StallFigures measure_stall(const StallCase& stall);

}  // namespace pool_bench
