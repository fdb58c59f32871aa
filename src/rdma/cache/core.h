// The registration cache behind the C++ and C interfaces.
#pragma once

#include <rdmapool/registration_cache.h>

#include <array>
#include <atomic>
#include <mutex>

#include "rdma/cache/entry_table.h"

namespace rdmapool::cache {

// Threads: any. The monitor's reader never takes `mutex_`, so its holder may allocate and free.
// The device is never called under it, so that a slow registration delays no hit.
class Core {
 public:
  static Result<std::unique_ptr<Core>> create(std::shared_ptr<ProtectionDomain> domain,
                                              const CacheSettings& settings);
  // A forked child's copy is left as it is.
  static void destroy(std::unique_ptr<Core> core) noexcept;

  // The entry comes with one lease, and its keys are fixed until that is released.
  Result<Entry*> acquire(const void* address, size_t bytes, Access access);
  static void retain(Entry& entry) noexcept;
  static void release(Entry& entry) noexcept;

  Result<void> invalidate(const void* address, size_t bytes) noexcept;
  void flush() noexcept;
  CacheStats stats() noexcept;
  Result<void> notifier_status() const;

 private:
  class Locked;
  enum class Uncached : uint8_t { kNoNotifier, kUnwatchable, kBusy, kFull, kCount };

  Core(std::shared_ptr<ProtectionDomain> domain, const CacheSettings& settings);

  Result<Entry*> miss(AddressRange range, Access access);
  Result<Entry*> acquire_uncached(AddressRange range, Access access, Uncached reason);
  Entry* prepare(AddressRange range, Access access) noexcept;
  std::optional<Uncached> watch_and_admit(Entry& entry) noexcept;
  Result<void> register_entry(Entry& entry) noexcept;
  void give_up(Entry& entry) noexcept;
  bool evict(size_t count) noexcept;
  void invalidate_pages(AddressRange pages) noexcept;
  void dispose(LinkedQueue<Entry>& doomed) noexcept;
  bool has_room(EntryTable::Usage usage, size_t bytes) const noexcept;

  const ForkWitness origin_;
  const CacheSettings settings_;
  const std::shared_ptr<ProtectionDomain> domain_;
  UnmapMonitor::Share monitor_;  // Null where there is no userfaultfd.
  Result<void> monitor_status_;
  Mailbox mailbox_;

  std::mutex mutex_;
  uint64_t reads_seen_ = 0;
  CacheStats counts_;
  EntryTable table_;

  // Atomic, because a forked child must not take the lock.
  std::array<std::atomic<uint64_t>, static_cast<size_t>(Uncached::kCount)> uncached_{};
  std::atomic<uint64_t> uncached_leases_ = 0;
};

}  // namespace rdmapool::cache
