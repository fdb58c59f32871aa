#include "tests/bench/pool/workload.h"

#include <algorithm>
#include <numeric>

namespace pool_bench {
namespace {

struct TraceEvent {
  uint32_t slot;
  uint32_t bytes;
};
constexpr TraceEvent kServerTrace[] = {
#include "tests/bench/pool/server_trace.inc"
};
constexpr uint32_t kTraceSlots =
    std::ranges::max_element(kServerTrace, {}, &TraceEvent::slot)->slot + 1;

template <uint32_t kBytes>
constexpr SizeBand kOnly[1] = {{100, kBytes, kBytes}};
constexpr SizeBand kSmall[] = {{100, 128, kKiB}};
constexpr SizeBand kLarge[] = {{100, 2 * kMiB, 16 * kMiB}};
constexpr SizeBand kMixed[] = {{50, 128, kKiB}, {30, 4 * kKiB, 64 * kKiB}, {20, 128 * kKiB, kMiB}};

constexpr Workload mixed_on(std::string_view name, size_t threads) {
  return {
      .name = name, .sizes = kMixed, .slots = 256, .threads = threads, .must_lead = threads >= 8};
}

constexpr Workload handoff(std::string_view name, std::span<const SizeBand> sizes) {
  return {.name = name,
          .sizes = sizes,
          .slots = Script::kBatchOperations,
          .pattern = Pattern::kHandoff,
          .threads = 2,
          .must_lead = true};
}

constexpr Workload with_header(std::string_view name, std::span<const SizeBand> sizes,
                               uint32_t slots, const char* setting = nullptr) {
  return {.name = name,
          .sizes = sizes,
          .slots = slots,
          .setting = setting,
          .field = Field::kStrategies,
          .shows_memory = true,
          .has_memory_target = true};
}

constexpr Workload kWorkloads[] = {
    {.name = "fixed", .sizes = kOnly<4 * kKiB>, .slots = 1, .field = Field::kEveryone},
    {.name = "mixed",
     .sizes = kMixed,
     .slots = 256,
     .field = Field::kEveryone,
     .shows_memory = true,
     .has_memory_target = true},
    {.name = "many",
     .sizes = kSmall,
     .slots = 65536,
     .field = Field::kEveryone,
     .shows_memory = true},
    {.name = "beside-1g",
     .sizes = kMixed,
     .slots = 256,
     .long_lived_mebibytes = 1024,
     .must_lead = true},
    {.name = "live-1g", .sizes = kMixed, .slots = 8192, .must_lead = true},
    handoff("handoff-4k", kOnly<4 * kKiB>),
    handoff("handoff-mixed", kMixed),
    mixed_on("threads-2", 2),
    mixed_on("threads-8", 8),
    mixed_on("threads-32", 32),
    mixed_on("threads-64", 64),
    {.name = "fixed-4m", .sizes = kOnly<4 * kMiB>, .slots = 1, .field = Field::kEveryone},
    {.name = "large", .sizes = kLarge, .slots = 16},
    {.name = "partitions-4k", .sizes = kOnly<4 * kKiB>, .slots = 1, .two_partitions = true},
    {.name = "partitions-mixed", .sizes = kMixed, .slots = 256, .two_partitions = true},
    {.name = "server", .slots = kTraceSlots, .pattern = Pattern::kReplay},
    with_header("4k+40", kOnly<4 * kKiB + 40>, 8192, "page_align=no"),
    with_header("512k+160", kOnly<512 * kKiB + 160>, 128),
    with_header("1m+160", kOnly<kMiB + 160>, 128),
};

// The upper half of a 64-bit linear congruential generator, with Knuth's constants.
uint32_t below(size_t bound, uint64_t& seed) {
  seed = seed * 6364136223846793005U + 1442695040888963407U;
  return static_cast<uint32_t>((seed >> 32) * bound >> 32);
}

uint32_t draw_size(std::span<const SizeBand> bands, uint64_t& seed) {
  const SizeBand* band = bands.data();
  for (uint32_t rest = below(100, seed); rest >= band->percent; ++band) rest -= band->percent;
  return band->least_bytes + below(band->most_bytes - band->least_bytes + 1, seed);
}

// So that a batch may start anywhere.
void repeat_start(std::vector<uint32_t>& table) {
  table.resize(table.size() + Script::kBatchOperations);
  std::copy_n(table.begin(), Script::kBatchOperations, table.end() - Script::kBatchOperations);
}

}  // namespace

std::span<const Workload> workloads() { return kWorkloads; }

const Workload* find_workload(std::string_view name) {
  const auto* found = std::ranges::find(kWorkloads, name, &Workload::name);
  return found == std::end(kWorkloads) ? nullptr : found;
}

Script::Script(const Workload& workload) : workload_(workload), slots_in_order_(workload.slots) {
  std::iota(slots_in_order_.begin(), slots_in_order_.end(), 0);
  if (workload.pattern == Pattern::kReplay) {
    for (const TraceEvent event : kServerTrace) {
      slots_.push_back(event.slot);
      sizes_.push_back(event.bytes);
    }
    allocations_in_batch_ = sizes_.size() - std::ranges::count(sizes_, 0U);
    return;
  }
  // Too long for a branch predictor to learn, and short enough to stay in the processor's cache.
  constexpr size_t kLeastDraws = 32768;
  const size_t draws = std::max<size_t>(kLeastDraws, 2 * workload.slots);
  uint64_t seed = 0;
  for (size_t index = 0; index < draws; ++index) {
    sizes_.push_back(draw_size(workload.sizes, seed));
    // A shuffle, so that no slot is left out.
    slots_.push_back(static_cast<uint32_t>(index % workload.slots));
    std::swap(slots_[index], slots_[below(index + 1, seed)]);
  }
  repeat_start(slots_);
  repeat_start(sizes_);
}

Batch Script::filling() const {
  const size_t count = workload_.pattern == Pattern::kReplace ? workload_.slots : 0;
  return {slots_in_order_.data(), sizes_.data(), count};
}

Batch Script::next(uint64_t& seed) const {
  if (workload_.pattern == Pattern::kReplay) return {slots_.data(), sizes_.data(), slots_.size()};
  const auto stretch = [&seed](const std::vector<uint32_t>& table) {
    return &table[below(table.size() - kBatchOperations, seed)];
  };
  const bool ring = workload_.pattern == Pattern::kHandoff;
  return {ring ? slots_in_order_.data() : stretch(slots_), stretch(sizes_), kBatchOperations};
}

size_t peak_live_bytes(const Script& script, std::span<const uint64_t> batches_of_thread) {
  const Workload& workload = script.workload();
  const size_t threads = workload.pattern == Pattern::kHandoff ? 1 : batches_of_thread.size();
  std::vector<std::vector<uint32_t>> held(threads, std::vector<uint32_t>(workload.slots));
  std::vector<uint64_t> seeds;
  size_t live_bytes = size_t{workload.long_lived_mebibytes} * kMiB;
  size_t peak_bytes = 0;
  const auto apply = [&](size_t thread, Batch batch) {
    for (size_t index = 0; index < batch.count; ++index) {
      uint32_t& slot = held[thread][batch.slots[index]];
      live_bytes = live_bytes - slot + batch.sizes[index];
      slot = batch.sizes[index];
      peak_bytes = std::max(peak_bytes, live_bytes);
    }
  };
  for (size_t thread = 0; thread < threads; ++thread) {
    seeds.push_back(first_seed(thread));
    apply(thread, script.filling());
  }
  const uint64_t most_batches = std::ranges::max(batches_of_thread);
  for (uint64_t done = 0; done < most_batches; ++done) {
    for (size_t thread = 0; thread < threads; ++thread) {
      if (done < batches_of_thread[thread]) apply(thread, script.next(seeds[thread]));
    }
  }
  return peak_bytes;
}

}  // namespace pool_bench
