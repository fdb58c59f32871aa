// How sizes are rounded, and the sizes that thread caches keep. Immutable once made.
#pragma once

#include <rdmapool/detail/fast_path.h>
#include <rdmapool/settings.h>

#include <span>

#include "rdma/pool/strategies/heap.h"

namespace rdmapool::detail {

class SizeClasses {
 public:
  struct Steps {
    uint16_t first = 0;
    uint16_t count = 0;
  };

  explicit SizeClasses(const PoolSettings& settings) noexcept;

  // The least that holds `bytes`: whole granules, or with page_align, from a page up whole pages.
  Shape tightest_shape(size_t bytes) const noexcept {
    const bool paged = page_align_ && bytes > kPageBytes - kGranuleBytes;
    const size_t unit = paged ? kPageBytes : kGranuleBytes;
    return {(bytes + unit - 1) & ~(unit - 1), unit};
  }

  // 0 if no class has the size and the alignment. `bytes` may be anything.
  uint8_t find(size_t bytes, size_t alignment) const noexcept {
    if (bytes - 1 >= kLargestCachedBytes) return find_round(bytes, alignment);
    uint8_t size_class = least_class_of_step_[size_step(bytes)];
    while (size_class != 0 && bytes_[size_class] < bytes) ++size_class;
    return alignment <= kGranuleBytes || alignment <= shape(size_class).alignment ? size_class : 0;
  }

  size_t bytes(size_t size_class) const noexcept { return bytes_[size_class]; }
  Shape shape(size_t size_class) const noexcept { return tightest_shape(bytes_[size_class]); }
  // kSizeClasses if there is none.
  uint8_t first_above(size_t bytes) const noexcept;
  // The most blocks that a thread's bin of this class ever holds.
  size_t depth(size_t size_class) const noexcept;
  // The last class whose blocks may serve for this one.
  size_t largest_stand_in(size_t size_class) const noexcept { return stand_in_[size_class]; }

  // For the inline path. A step that several classes share has 0.
  std::span<const uint8_t> by_step() const noexcept { return class_of_step_; }
  Steps steps_of(size_t size_class) const noexcept { return steps_[size_class]; }

 private:
  uint8_t list_sizes(Strategy strategy) noexcept;
  void add_round_sizes(uint8_t last, const PoolSettings& settings) noexcept;
  uint8_t find_round(size_t bytes, size_t alignment) const noexcept;

  const bool page_align_;
  uint8_t first_round_ = 0;  // Round sizes are beyond the inline path's.
  uint8_t end_round_ = 0;
  uint32_t bytes_[kSizeClasses] = {};
  uint32_t least_bytes_[kSizeClasses] = {};  // That a round size serves.
  uint8_t stand_in_[kSizeClasses] = {};
  uint8_t least_class_of_step_[kSizeSteps] = {};
  uint8_t class_of_step_[kSizeSteps] = {};
  Steps steps_[kSizeClasses];
};

}  // namespace rdmapool::detail
