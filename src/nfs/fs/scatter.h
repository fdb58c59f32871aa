// A hash for tables that are indexed by inode number.
#pragma once

#include <cstdint>

namespace nfs::fs {

// Spreads inode numbers, which file systems hand out in strides, over a table's slots.
inline uint32_t scatter(uint64_t number) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return static_cast<uint32_t>(number * kGoldenRatio >> 32);
}

}  // namespace nfs::fs
