#include "tests/bench/pool/contender.h"

#include <mimalloc.h>

#include "tests/bench/pool/allocators.h"

namespace pool_bench {
namespace {

void keep(uint32_t value) { asm volatile("" : : "r"(value)); }

template <class Operation>
[[gnu::always_inline]] inline void for_each(Batch batch, Latencies* latencies,
                                            Operation operation) {
  if (latencies == nullptr) {
    for (size_t turn = 0; turn < batch.count; ++turn) {
      operation(turn, batch.slots[turn], batch.sizes[turn]);
    }
    return;
  }
  for (size_t turn = 0; turn < batch.count; ++turn) {
    const uint32_t slot = batch.slots[turn];
    const uint32_t bytes = batch.sizes[turn];
    latencies->time([&] { operation(turn, slot, bytes); });
  }
}

// The loops are flattened, so that no allocator pays for a call that a program would not make.
template <class Allocator>
class Driver final : public Contender {
 public:
  template <class... Arguments>
  explicit Driver(const Workload& workload, const Arguments&... arguments)
      : allocator_(arguments...),
        long_lived_(workload.long_lived_mebibytes),
        slots_(workload.threads) {
    for (auto& slots : slots_) slots.resize(workload.slots + kSlotsBetweenThreads);
  }

  void allocate_long_lived() override {
    for (Handle& handle : long_lived_) allocator_.allocate(0, handle, kMiB);
  }

  [[gnu::flatten]] void replace(size_t thread, Batch batch, Latencies* latencies) override {
    Handle* const slots = slots_[thread].data();
    for_each(batch, latencies, [&](size_t turn, uint32_t slot, uint32_t bytes) {
      allocator_.free(slots[slot]);
      keep(allocator_.allocate(turn, slots[slot], bytes));
    });
  }

  [[gnu::flatten]] void replay(Batch batch, Latencies* latencies) override {
    Handle* const slots = slots_[0].data();
    for_each(batch, latencies, [&](size_t turn, uint32_t slot, uint32_t bytes) {
      if (bytes == 0) return allocator_.free(slots[slot]);
      keep(allocator_.allocate(turn, slots[slot], bytes));
    });
  }

  [[gnu::flatten]] void allocate(Batch batch, Latencies* latencies) override {
    Handle* const slots = slots_[0].data();
    for_each(batch, latencies, [&](size_t turn, uint32_t slot, uint32_t bytes) {
      keep(allocator_.allocate(turn, slots[slot], bytes));
    });
  }

  [[gnu::flatten]] void free(Batch batch, Latencies* latencies) override {
    Handle* const slots = slots_[0].data();
    for_each(batch, latencies, [&](size_t /*turn*/, uint32_t slot, uint32_t /*bytes*/) {
      allocator_.free(slots[slot]);
    });
  }

  void touch(uint32_t slot, size_t bytes) override {
    auto* start = static_cast<volatile char*>(allocator_.address(slots_[0][slot]));
    for (size_t offset = 0; offset < bytes; offset += 4096) start[offset] = 1;
    start[bytes - 1] = 1;
  }

  std::optional<PoolCounters> counters() const override {
    if constexpr (requires { allocator_.counters(); }) return allocator_.counters();
    return std::nullopt;
  }

 private:
  using Handle = typename Allocator::Handle;
  static constexpr size_t kSlotsBetweenThreads = 32;  // So that they share no cache line.

  Allocator allocator_;
  std::vector<Handle> long_lived_;
  std::vector<std::vector<Handle>> slots_;
};

template <class Allocator, class... Arguments>
std::unique_ptr<Contender> drive(const Workload& workload, const Arguments&... arguments) {
  return std::make_unique<Driver<Allocator>>(workload, arguments...);
}

// The released library lacks page_align.
bool is_setting_refused(const Workload& workload) {
  return workload.setting != nullptr && !rdmapool::parse_settings(workload.setting);
}

std::unique_ptr<Contender> drive_cpp(const Workload& workload, const char* strategy) {
  if (is_setting_refused(workload)) return nullptr;
  const std::string settings = settings_text(strategy, workload.setting);
  if (workload.two_partitions) return drive<CppPartitions>(workload, settings);
  return drive<CppPool>(workload, settings);
}

std::unique_ptr<Contender> drive_c(const Workload& workload) {
  if (is_setting_refused(workload)) return nullptr;
  const std::string settings = settings_text("fit", workload.setting);
  if (!workload.two_partitions) return drive<CPool>(workload, settings);
#ifdef RDMAPOOL_FIRST_PARTITION
  return drive<CPartitions>(workload, settings);
#else
  return nullptr;
#endif
}

std::unique_ptr<Contender> drive_ucs_mpool(const Workload& workload) {
  if (workload.name != "fixed" && workload.name != "many") return nullptr;
  return drive<UcsMpool>(workload, size_t{workload.sizes.back().most_bytes});
}

// A region for each live buffer must stay within the kernel's limit on mappings.
std::unique_ptr<Contender> drive_direct(const Workload& workload) {
  return workload.slots * workload.threads > 32768 ? nullptr : drive_cpp(workload, "direct");
}

constexpr Entrant kEntrants[] = {
    {"fit", Field::kRivals, [](const Workload& w) { return drive_cpp(w, "fit"); }},
    {"C", Field::kRivals, drive_c},
    {"mimalloc", Field::kRivals,
     [](const Workload& w) { return drive<Malloc>(w, &mi_malloc, &mi_free); }},
    {"jemalloc", Field::kRivals,
     [](const Workload& w) { return drive<Malloc>(w, "libjemalloc.so.2"); }},
    {"buddy", Field::kStrategies, [](const Workload& w) { return drive_cpp(w, "buddy"); }},
    {"jemalloc-strategy", Field::kStrategies,
     [](const Workload& w) { return drive_cpp(w, "jemalloc"); }},
    {"direct", Field::kEveryone, drive_direct},
    {"model", Field::kEveryone, [](const Workload& w) { return drive<LockedModel>(w); }},
    {"glibc", Field::kEveryone, [](const Workload& w) { return drive<Malloc>(w, "libc.so.6"); }},
    {"ucs_mpool", Field::kEveryone, drive_ucs_mpool},
    {"empty-loop", Field::kEveryone, [](const Workload& w) { return drive<NoAllocator>(w); }},
};

}  // namespace

std::span<const Entrant, kEntrantCount> entrants() { return kEntrants; }

}  // namespace pool_bench
