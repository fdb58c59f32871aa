#include "rdma/pool/size_classes.h"

#include <bit>

namespace rdmapool::detail {
namespace {

constexpr size_t kClassesInOctave = 4;

size_t class_bytes_for(size_t bytes, Strategy strategy) noexcept {
  if (strategy == Strategy::kBuddy) return std::bit_ceil(bytes);
  return round_up(bytes, std::bit_floor(bytes) / kClassesInOctave);
}

}  // namespace

SizeClasses::SizeClasses(const PoolSettings& settings) noexcept {
  if (settings.strategy == Strategy::kDirect) return;
  uint8_t last = 0;
  for (size_t bytes = kGranuleBytes; bytes <= kLargestCachedBytes;
       bytes = tightest_shape(bytes + 1).bytes) {
    const size_t rounded = class_bytes_for(bytes, settings.strategy);
    // Rounding must not make a buffer need a larger region.
    if (settings.strategy != Strategy::kBuddy && rounded > round_up(bytes, settings.region_size)) {
      continue;
    }
    if (rounded != bytes_[last]) bytes_[++last] = static_cast<uint32_t>(rounded);
    class_of_step_[size_step(bytes)] = last;
  }
}

}  // namespace rdmapool::detail
