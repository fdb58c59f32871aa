#include "tests/bench/pool/workload.h"

#include <algorithm>

namespace pool_bench {
namespace {

constexpr uint32_t kKiB = 1024;

struct Description {
  const char* name;
  size_t slots;
};
constexpr Description kDescriptions[] = {
    {"fixed", 1}, {"mixed", 256}, {"many", 65536}, {"handoff", 1024}};

}  // namespace

const char* name_of(Workload workload) { return kDescriptions[static_cast<int>(workload)].name; }

size_t slots_of(Workload workload) { return kDescriptions[static_cast<int>(workload)].slots; }

Stream::Stream(Workload workload, uint64_t seed) : workload_(workload), state_(seed) {}

// The upper half of a 64-bit linear congruential generator, with Knuth's constants.
uint32_t Stream::between(uint32_t least, uint32_t most) {
  state_ = state_ * 6364136223846793005U + 1442695040888963407U;
  return least + static_cast<uint32_t>((state_ >> 32) * (most - least + 1) >> 32);
}

uint32_t Stream::next_size() {
  if (workload_ == Workload::kFixed || workload_ == Workload::kHandoff) return 4 * kKiB;
  const uint32_t percentile = workload_ == Workload::kMixed ? between(0, 99) : 0;
  if (percentile < 50) return between(128, kKiB);
  if (percentile < 80) return between(4 * kKiB, 64 * kKiB);
  return between(128 * kKiB, 1024 * kKiB);
}

const std::vector<Operation>& Stream::next(size_t count) {
  const auto slots = static_cast<uint32_t>(slots_of(workload_));
  const bool in_order = !filled_ || workload_ == Workload::kHandoff;
  operations_.resize(filled_ ? count : slots);
  filled_ = true;
  for (uint32_t index = 0; index < operations_.size(); ++index) {
    operations_[index] = {in_order ? index % slots : between(0, slots - 1), next_size()};
  }
  return operations_;
}

void LiveBytes::apply(const std::vector<Operation>& operations) {
  for (const Operation& operation : operations) {
    now_ = now_ - sizes_[operation.slot] + operation.bytes;
    sizes_[operation.slot] = operation.bytes;
    peak_ = std::max(peak_, now_);
  }
}

}  // namespace pool_bench
