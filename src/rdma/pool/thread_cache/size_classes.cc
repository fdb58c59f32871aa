#include "rdma/pool/thread_cache/size_classes.h"

#include <algorithm>
#include <bit>

namespace rdmapool::detail {
namespace {

constexpr size_t kClassesInOctave = 4;
// Bins of smaller sizes are deep, and seldom missed.
constexpr size_t kSmallestBorrower = size_t{16} << 10;

// A full bin holds about kBinBytes, within these counts.
constexpr size_t kBinBytes = size_t{1} << 20;
constexpr size_t kShallowestBin = 64;
constexpr size_t kDeepestBin = 512;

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
  for (uint8_t size_class = 1; size_class <= last; ++size_class) {
    const size_t limit_bytes = bytes(size_class) >= kSmallestBorrower ? 2 * bytes(size_class) : 0;
    uint8_t& stand_in = stand_in_[size_class] = size_class;
    while (stand_in < last && bytes(stand_in + 1) < limit_bytes) ++stand_in;
  }
}

size_t SizeClasses::depth(size_t size_class) const noexcept {
  if (bytes_[size_class] == 0) return 0;
  return std::clamp(kBinBytes / bytes_[size_class], kShallowestBin, kDeepestBin);
}

}  // namespace rdmapool::detail
