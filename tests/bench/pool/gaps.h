// What gaps that cannot hold a request cost it.
#pragma once

#include <cstddef>

namespace pool_bench {

// A gap is made by freeing `fillers_in_gap` adjacent buffers of `filler_bytes`.
struct GapCase {
  const char* description;
  size_t filler_bytes;
  size_t fillers_in_gap;
  size_t request_bytes;
  size_t request_alignment = 0;
};

inline constexpr GapCase kGapCases[] = {
    {"2,112 B among gaps of 2,048 B", 2048, 1, 2112},
    {"2,112 B, aligned to 128, among gaps of 2,048 B", 2048, 1, 2112, 128},
    {"132 KiB among gaps of 128 KiB", 131072, 1, 135168},
    {"132 KiB, aligned to 8 KiB, among gaps of 128 KiB", 131072, 1, 135168, 8192},
    {"4 KiB among gaps of 5 KiB that hold no whole page", 2560, 2, 4096},
    {"4 KiB, aligned to 8 KiB, among misaligned gaps of 4 KiB", 4096, 1, 4096, 8192},
    {"4 KiB, aligned to 64 KiB, among misaligned gaps of 4 KiB", 4096, 1, 4096, 65536},
};

// The mean time of an allocation that is kept.
struct GapFigures {
  double clean_nanoseconds;
  double among_gaps_nanoseconds;
};

GapFigures measure_gaps(const GapCase& gaps);

}  // namespace pool_bench
