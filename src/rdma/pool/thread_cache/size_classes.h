// The sizes that thread caches keep. Immutable once made.
#pragma once

#include <rdmapool/detail/fast_path.h>
#include <rdmapool/settings.h>

#include <span>

#include "rdma/pool/strategies/heap.h"

namespace rdmapool::detail {

// The least that holds `bytes`: whole granules, or from a page up whole pages.
constexpr Shape tightest_shape(size_t bytes) noexcept {
  const size_t unit = bytes > kPageBytes - kGranuleBytes ? kPageBytes : kGranuleBytes;
  return {(bytes + unit - 1) & ~(unit - 1), unit};
}

class SizeClasses {
 public:
  explicit SizeClasses(const PoolSettings& settings) noexcept;

  // 0 if no class has the size and the alignment.
  uint8_t find(size_t bytes, size_t alignment) const noexcept {
    if (bytes > kLargestCachedBytes) return 0;
    const uint8_t size_class = class_of_step_[size_step(bytes)];
    return alignment <= shape(size_class).alignment ? size_class : 0;
  }

  size_t bytes(size_t size_class) const noexcept { return bytes_[size_class]; }
  Shape shape(size_t size_class) const noexcept { return tightest_shape(bytes_[size_class]); }
  // The most blocks that a bin of this class ever holds.
  size_t depth(size_t size_class) const noexcept;
  // The last class whose blocks may serve for this one: less than twice its size.
  size_t largest_stand_in(size_t size_class) const noexcept { return stand_in_[size_class]; }
  std::span<const uint8_t> by_step() const noexcept { return class_of_step_; }

 private:
  uint32_t bytes_[kSizeClasses] = {};
  uint8_t stand_in_[kSizeClasses] = {};
  uint8_t class_of_step_[kSizeSteps] = {};
};

}  // namespace rdmapool::detail
