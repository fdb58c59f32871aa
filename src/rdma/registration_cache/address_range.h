// Ranges of this process's addresses.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

namespace rdmapool::cache {

inline size_t page_bytes() noexcept { return static_cast<size_t>(getpagesize()); }

// Spreads evenly spaced addresses over the upper bits of the result.
inline uint64_t scramble(uintptr_t address) noexcept {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  const uint64_t bits = address * kOddMultiplier;
  return (bits ^ (bits >> 32)) * kOddMultiplier;
}

// [begin, end)
struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  // Nothing if the range is null, empty, or would wrap once rounded to pages.
  static std::optional<AddressRange> of(const void* address, size_t bytes) noexcept {
    constexpr uintptr_t kLargestPageBytes = uintptr_t{1} << 20;
    constexpr uintptr_t kHighest = std::numeric_limits<uintptr_t>::max() - kLargestPageBytes;
    const auto first = reinterpret_cast<uintptr_t>(address);
    if (first == 0 || first > kHighest || bytes == 0 || bytes > kHighest - first) return {};
    return AddressRange{first, first + bytes};
  }

  void* address() const noexcept { return reinterpret_cast<void*>(begin); }
  size_t bytes() const noexcept { return end - begin; }
  bool overlaps(AddressRange other) const noexcept {
    return begin < other.end && other.begin < end;
  }
  bool contains(AddressRange other) const noexcept {
    return begin <= other.begin && other.end <= end;
  }
  // The ranges must overlap.
  size_t shared_bytes(AddressRange other) const noexcept {
    return std::min(end, other.end) - std::max(begin, other.begin);
  }
  AddressRange hull(AddressRange other) const noexcept {
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  AddressRange whole_pages() const noexcept {
    const uintptr_t mask = page_bytes() - 1;
    return {begin & ~mask, (end + mask) & ~mask};
  }
};

}  // namespace rdmapool::cache
