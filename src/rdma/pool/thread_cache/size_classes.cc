#include "rdma/pool/thread_cache/size_classes.h"

#include <algorithm>
#include <bit>

namespace rdmapool::detail {
namespace {

// Bins of smaller sizes are deep, and seldom missed.
constexpr size_t kSmallestBorrower = size_t{16} << 10;

// A full bin holds about kBinBytes, within these counts.
constexpr size_t kBinBytes = size_t{1} << 20;
constexpr size_t kShallowestBin = 64;
constexpr size_t kDeepestBin = 512;

// The classes above a power of two, in thirty-seconds of it. The first leaves room for a header.
constexpr size_t kHeaderStep = 33;
constexpr size_t kLastQuarterStep = 56;
constexpr size_t kDoubleStep = 64;
constexpr size_t kOctaveSteps[] = {kHeaderStep, 40, 48, kLastQuarterStep, kDoubleStep};

bool has_class(size_t power, size_t step, Strategy strategy) noexcept {
  if (strategy == Strategy::kBuddy) return step == kDoubleStep;
  if (step == kHeaderStep) return power >= kPageBytes;
  // There are two classes too few to have these as well.
  return step != kLastQuarterStep || power < kPageBytes || power > 2 * kPageBytes;
}

}  // namespace

// Returns the last class.
uint8_t SizeClasses::list_sizes(Strategy strategy) noexcept {
  uint8_t last = 1;
  bytes_[last] = kGranuleBytes;
  for (size_t power = kGranuleBytes; power < kLargestCachedBytes; power *= 2) {
    for (const size_t step : kOctaveSteps) {
      const size_t size = tightest_shape(power * step / 32).bytes;
      if (has_class(power, step, strategy) && size != bytes_[last]) {
        bytes_[++last] = static_cast<uint32_t>(size);
      }
    }
  }
  return last;
}

// Too few classes are left for every larger size. These are the ones that programs mostly use.
void SizeClasses::add_round_sizes(uint8_t last, const PoolSettings& settings) noexcept {
  constexpr size_t kMostWasteShare = 8;
  first_round_ = end_round_ = last + 1;
  for (const size_t mebibytes : {3, 4, 6, 8, 12, 16}) {
    const size_t size = mebibytes << 20;
    if (end_round_ == kSizeClasses) return;
    if (settings.strategy == Strategy::kBuddy && !std::has_single_bit(size)) continue;
    const size_t needs_same_region =
        round_up(size, settings.region_size) - settings.region_size + 1;
    least_bytes_[end_round_] =
        static_cast<uint32_t>(std::max(size - size / kMostWasteShare, needs_same_region));
    bytes_[end_round_++] = static_cast<uint32_t>(size);
  }
}

uint8_t SizeClasses::find_round(size_t bytes, size_t alignment) const noexcept {
  for (uint8_t size_class = first_round_; size_class < end_round_; ++size_class) {
    if (bytes > bytes_[size_class]) continue;
    const bool fits = bytes >= least_bytes_[size_class] && alignment <= shape(size_class).alignment;
    return fits ? size_class : 0;
  }
  return 0;
}

SizeClasses::SizeClasses(const PoolSettings& settings) noexcept : page_align_(settings.page_align) {
  if (settings.strategy == Strategy::kDirect) return;
  const uint8_t last = list_sizes(settings.strategy);
  add_round_sizes(last, settings);

  uint8_t least = 1;
  for (size_t below = 0; below < kLargestCachedBytes;) {
    const size_t top = below + (below < kPageBytes ? kGranuleBytes : kPageBytes);
    while (bytes(least) <= below) ++least;
    below = top;
    // Rounding must not make a buffer need a larger region.
    const bool is_buddy = settings.strategy == Strategy::kBuddy;
    if (!is_buddy && bytes(least) > round_up(top, settings.region_size)) continue;
    const auto step = static_cast<uint16_t>(size_step(top));
    least_class_of_step_[step] = least;
    if (bytes(least) < top) continue;
    class_of_step_[step] = least;
    if (steps_[least].count++ == 0) steps_[least].first = step;
  }

  for (uint8_t size_class = 1; size_class <= last; ++size_class) {
    const size_t limit_bytes = bytes(size_class) >= kSmallestBorrower ? 2 * bytes(size_class) : 0;
    uint8_t& stand_in = stand_in_[size_class] = size_class;
    while (stand_in < last && bytes(stand_in + 1) < limit_bytes) ++stand_in;
  }
}

uint8_t SizeClasses::first_above(size_t bytes) const noexcept {
  return static_cast<uint8_t>(
      std::ranges::find_if(bytes_, [bytes](size_t size) { return size > bytes; }) - bytes_);
}

size_t SizeClasses::depth(size_t size_class) const noexcept {
  if (bytes_[size_class] == 0) return 0;
  return std::clamp(kBinBytes / bytes_[size_class], kShallowestBin, kDeepestBin);
}

}  // namespace rdmapool::detail
