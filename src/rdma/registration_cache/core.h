// The registration cache behind the C++ and C interfaces.
#pragma once

#include <rdmapool/registration_cache.h>

#include <array>
#include <atomic>
#include <mutex>

#include "rdma/registration_cache/entry_table.h"
#include "rdma/registration_cache/fork_safety.h"
#include "rdma/registration_cache/merging.h"
#include "rdma/verbs/idle_registrations.h"

namespace rdmapool::cache {

Error cache_out_of_memory();

// Threads: any. Most hits and releases take no lock. The monitor's reader never takes `mutex_`, so
// its holder may allocate and free. The device is never called under it, because a refused
// registration asks every cache to give way.
class Core {
 public:
  static Result<std::unique_ptr<Core>> create(std::shared_ptr<ProtectionDomain> domain,
                                              const CacheSettings& settings);
  // A forked child's copy is left as it is, and a core that still has leases is never freed.
  static void destroy(std::unique_ptr<Core> core) noexcept;

  // The entry comes with one lease, and its keys are fixed until that is released.
  Result<Entry*> acquire(const void* address, size_t bytes, Access access) {
    const auto range = AddressRange::of(address, bytes);
    if (!range || !can_cache()) return acquire_without_notifier(range, access);
    // The address may have been unmapped and reused while the event still waits to be read.
    if (settings_.concurrent_unmap && !monitor_->settle()) {
      return acquire_uncached(*range, access, Uncached::kBusy);
    }
    if (!up_to_date()) catch_up();
    if (Entry* entry = table_.hit_by_hint(*range, access)) return entry;
    return search_or_register(*range, access);
  }

  static void retain(Entry& entry) noexcept;

  static void release(Entry& entry) noexcept {
    if (entry.origin.forked()) return;
    Core& core = *entry.core;
    if (entry.single_use) return core.release_uncached(entry);
    if (!core.up_to_date()) core.catch_up();
    core.table_.touch(entry);
    if (entry.count.drop()) core.dispose(entry);
  }

  Result<void> invalidate(const void* address, size_t bytes) noexcept;
  void flush() noexcept;
  CacheStats stats() noexcept;
  Result<void> notifier_status() const;
  // Whether a lease is held, or is still being released.
  bool in_use() noexcept;

 private:
  class Locked;
  enum class Uncached : uint8_t { kNoNotifier, kUnwatchable, kBusy, kFull, kCount };
  enum class Refusal : uint8_t { kMakeRoom, kGiveUp };

  Core(std::shared_ptr<ProtectionDomain> domain, const CacheSettings& settings);

  bool can_cache() const noexcept { return monitor_ && !origin_.forked(); }
  bool up_to_date() const noexcept { return monitor_->reads() == reads_applied_.load(); }
  void catch_up() noexcept;

  Result<Entry*> search_or_register(AddressRange range, Access access);
  Result<Entry*> miss(AddressRange range, Access access);
  Entry* register_merged(AddressRange wanted, Access access) noexcept;
  Entry* open(Entry& entry, uintptr_t start_address) noexcept;
  Entry* prepare(AddressRange range, Access access) noexcept;
  std::optional<Uncached> watch_and_admit(Entry& entry) noexcept;
  EntryTable::Usage excess_with(size_t new_bytes) const noexcept;
  Result<void> register_entry(Entry& entry, Refusal refusal = Refusal::kMakeRoom) noexcept;
  bool evict_for_device(size_t count) noexcept;
  void give_up(Entry& entry) noexcept;
  void invalidate_pages(AddressRange pages) noexcept;
  void dispose(Entry& entry) noexcept;

  Result<Entry*> acquire_without_notifier(std::optional<AddressRange> range, Access access);
  Result<Entry*> acquire_uncached(AddressRange range, Access access, Uncached reason);
  void release_uncached(Entry& entry) noexcept;

  const detail::ForkWitness origin_;
  const CacheSettings settings_;
  const std::shared_ptr<ProtectionDomain> domain_;
  UnmapMonitor::Share monitor_;              // Null where there is no userfaultfd.
  std::atomic<uint64_t> reads_applied_ = 0;  // The monitor's reads whose events the table shows.
  Result<void> monitor_status_;
  EntryTable table_;

  std::mutex mutex_;
  CacheStats counts_;
  Mailbox mailbox_;
  MergePlanner merges_;

  // Atomic, because a forked child must not take the lock.
  std::array<std::atomic<uint64_t>, static_cast<size_t>(Uncached::kCount)> uncached_{};
  std::atomic<uint64_t> uncached_leases_ = 0;

  ForkSafety fork_safety_;
  // Other threads call in through this, so it goes first. Empty where there is no userfaultfd.
  std::optional<detail::IdleRegistrations> idle_;
};

}  // namespace rdmapool::cache
