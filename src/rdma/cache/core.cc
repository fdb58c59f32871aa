#include "rdma/cache/core.h"

#include <rdmapool/verbs.h>

#include <cerrno>
#include <new>

namespace rdmapool::cache {
namespace {

constexpr AddressRange kAllAddresses{0, std::numeric_limits<uintptr_t>::max()};

Error cache_out_of_memory() {
  return Error::fixed(ENOMEM, "out of memory for the cache's records");
}

Error bad_range() {
  return Error::fixed(EINVAL, "the range is null or empty, or wraps around the address space");
}

// Whole pages get pinned anyway, and covering them gives more hits. But a peer must not be given
// bytes that the program did not name.
AddressRange range_to_register(AddressRange range, Access access) {
  const bool local =
      without(access, Access::kLocalWrite | Access::kRelaxedOrdering) == Access::kNone;
  return local ? range.whole_pages() : range;
}

}  // namespace

// Holds the lock on a table that is up to date with every event read so far. Entries that are
// dropped meanwhile are deregistered once the lock is let go.
class Core::Locked {
 public:
  explicit Locked(Core& core) noexcept : core_(core) {
    core_.mutex_.lock();
    if (core_.monitor_ && core_.monitor_->reads() != core_.reads_seen_) catch_up();
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() {
    core_.mutex_.unlock();
    if (!doomed_.empty()) core_.dispose(doomed_);
  }

  void invalidate(Entry& entry) noexcept {
    if (entry.state == Entry::State::kDetached) return;
    if (entry.in_table()) ++core_.counts_.invalidations;
    drop(entry);
  }

  bool evict_one() noexcept {
    Entry* entry = core_.table_.longest_idle();
    if (entry == nullptr) return false;
    ++core_.counts_.evictions;
    drop(*entry);
    return true;
  }

  void end_lease(Entry& entry) noexcept {
    core_.table_.drop_lease(entry);
    if (entry.leases == 0 && !entry.in_table()) doomed_.push(entry);
  }

  bool frees_something() const noexcept { return !doomed_.empty(); }

 private:
  void drop(Entry& entry) noexcept {
    core_.table_.detach(entry);
    if (entry.leases == 0) doomed_.push(entry);
  }

  __attribute__((noinline)) void catch_up() noexcept {
    core_.reads_seen_ = core_.monitor_->reads();
    while (const Watch* fired = core_.monitor_->take_fired(core_.mailbox_)) {
      invalidate(*reinterpret_cast<Entry*>(fired->cookie));
    }
  }

  Core& core_;
  LinkedQueue<Entry> doomed_;
};

Result<std::unique_ptr<Core>> Core::create(std::shared_ptr<ProtectionDomain> domain,
                                           const CacheSettings& settings) try {
  if (!domain) return Error::fixed(EINVAL, "a registration cache needs a protection domain");
  return std::unique_ptr<Core>(new Core(std::move(domain), settings));
} catch (const std::bad_alloc&) {
  return cache_out_of_memory();
}

Core::Core(std::shared_ptr<ProtectionDomain> domain, const CacheSettings& settings)
    : settings_(settings), domain_(std::move(domain)) {
  if (auto monitor = UnmapMonitor::join()) {
    monitor_ = std::move(*monitor);
  } else {
    monitor_status_ = monitor.error();
  }
}

void Core::destroy(std::unique_ptr<Core> core) noexcept {
  if (core->origin_.forked()) {
    [[maybe_unused]] const Core* left_alone = core.release();
    return;
  }
  core->flush();
}

Result<Entry*> Core::acquire(const void* address, size_t bytes, Access access) {
  const auto range = AddressRange::of(address, bytes);
  if (!range) return bad_range();
  if (!monitor_ || origin_.forked()) return acquire_uncached(*range, access, Uncached::kNoNotifier);

  // The address may have been unmapped and reused while the event still waits to be read.
  if (settings_.concurrent_unmap && !monitor_->settle()) {
    return acquire_uncached(*range, access, Uncached::kBusy);
  }
  {
    const Locked locked(*this);
    if (Entry* entry = table_.find_serving(*range, access)) {
      table_.add_lease(*entry);
      ++counts_.hits;
      ++counts_.leases;
      return entry;
    }
  }
  return miss(*range, access);
}

// The watch comes first, so that no change to the pages can fall between the two steps.
Result<Entry*> Core::miss(AddressRange range, Access access) {
  // Offsets into a zero-based registration mean nothing for any other range.
  if (includes(access, Access::kZeroBased)) {
    return acquire_uncached(range, access, Uncached::kUnwatchable);
  }
  if (auto valid = validate(access); !valid) return valid.error();

  Entry* entry = prepare(range_to_register(range, access), access);
  if (entry == nullptr) return cache_out_of_memory();
  if (const auto refusal = watch_and_admit(*entry)) {
    give_up(*entry);
    return acquire_uncached(range, access, *refusal);
  }
  if (auto registered = register_entry(*entry); !registered) {
    give_up(*entry);
    return registered.error();
  }

  const Locked locked(*this);
  if (entry->state == Entry::State::kRegistering) entry->state = Entry::State::kCached;
  ++counts_.misses;
  ++counts_.leases;
  return entry;
}

Entry* Core::prepare(AddressRange range, Access access) noexcept {
  const Locked locked(*this);
  Entry* entry = table_.allocate();
  if (entry == nullptr) return nullptr;
  entry->range = range;
  entry->access = access;
  entry->state = Entry::State::kPreparing;
  entry->leases = 1;
  entry->pinned_bytes = range.whole_pages().bytes();
  entry->core = this;
  entry->watch.cookie = reinterpret_cast<uintptr_t>(entry);
  return entry;
}

std::optional<Core::Uncached> Core::watch_and_admit(Entry& entry) noexcept {
  if (!has_room({}, entry.pinned_bytes)) return Uncached::kFull;
  if (auto watched = monitor_->watch(entry.watch, entry.range, mailbox_); !watched) {
    return watched.error().code() == EAGAIN ? Uncached::kBusy : Uncached::kUnwatchable;
  }

  Locked locked(*this);
  if (entry.state != Entry::State::kPreparing) return Uncached::kBusy;
  if (!has_room(table_.leased_usage(), entry.pinned_bytes)) return Uncached::kFull;
  while (!has_room(table_.usage(), entry.pinned_bytes)) locked.evict_one();
  table_.insert(entry);
  return {};
}

bool Core::has_room(EntryTable::Usage usage, size_t bytes) const noexcept {
  return usage.entries < settings_.max_entries && bytes <= settings_.max_size - usage.bytes;
}

// The device does not say how much it lacks. Doubling finds out with few attempts.
Result<void> Core::register_entry(Entry& entry) noexcept try {
  const std::span memory(static_cast<std::byte*>(entry.range.address()), entry.range.bytes());
  for (size_t victims = 1;; victims *= 2) {
    auto region = MemoryRegion::create(domain_, memory, entry.access);
    if (region) {
      entry.keys = (*region)->keys();
      entry.region = std::move(*region);
      return {};
    }
    if (region.error().code() != ENOMEM || !evict(victims)) return region.error();
  }
} catch (const std::bad_alloc&) {
  return cache_out_of_memory();
}

// True if that frees any of the device's resources, as entries found stale on the way do too.
bool Core::evict(size_t count) noexcept {
  if (origin_.forked()) return false;
  Locked locked(*this);
  while (count != 0 && locked.evict_one()) --count;
  return locked.frees_something();
}

void Core::give_up(Entry& entry) noexcept {
  Locked locked(*this);
  table_.detach(entry);
  locked.end_lease(entry);
}

Result<Entry*> Core::acquire_uncached(AddressRange range, Access access, Uncached reason) {
  std::unique_ptr<Entry> entry(new (std::nothrow) Entry);
  if (!entry) return cache_out_of_memory();
  entry->range = range;
  entry->access = access;
  entry->core = this;
  entry->single_use = true;
  entry->single_use_leases = 1;
  if (auto registered = register_entry(*entry); !registered) return registered.error();
  ++uncached_[static_cast<size_t>(reason)];
  ++uncached_leases_;
  return entry.release();
}

void Core::retain(Entry& entry) noexcept {
  if (entry.origin.forked()) return;
  Core& core = *entry.core;
  if (entry.single_use) {
    ++entry.single_use_leases;
    ++core.uncached_leases_;
    return;
  }
  const Locked locked(core);
  core.table_.add_lease(entry);
  ++core.counts_.leases;
}

void Core::release(Entry& entry) noexcept {
  if (entry.origin.forked()) return;
  Core& core = *entry.core;
  if (entry.single_use) {
    if (--entry.single_use_leases == 0) delete &entry;
    --core.uncached_leases_;
    return;
  }
  Locked locked(core);
  locked.end_lease(entry);
  --core.counts_.leases;
}

void Core::dispose(LinkedQueue<Entry>& doomed) noexcept {
  while (Entry* entry = doomed.pop()) {
    monitor_->unwatch(entry->watch);
    entry->region.reset();
    const std::lock_guard lock(mutex_);
    table_.recycle(*entry);
  }
}

Result<void> Core::invalidate(const void* address, size_t bytes) noexcept {
  const auto range = AddressRange::of(address, bytes);
  if (!range) return bad_range();
  invalidate_pages(range->whole_pages());
  return {};
}

void Core::flush() noexcept { invalidate_pages(kAllAddresses); }

void Core::invalidate_pages(AddressRange pages) noexcept {
  if (origin_.forked()) return;
  Locked locked(*this);
  while (Entry* entry = table_.find_overlapping(pages)) locked.invalidate(*entry);
}

CacheStats Core::stats() noexcept {
  CacheStats stats;
  if (!origin_.forked()) {
    const Locked locked(*this);
    stats = counts_;
    stats.entries = table_.usage().entries;
    stats.cached_bytes = table_.usage().bytes;
    stats.leases += uncached_leases_;
  }
  const auto count = [this](Uncached reason) {
    return uncached_[static_cast<size_t>(reason)].load();
  };
  stats.uncached_no_notifier = count(Uncached::kNoNotifier);
  stats.uncached_unwatchable = count(Uncached::kUnwatchable);
  stats.uncached_busy = count(Uncached::kBusy);
  stats.uncached_full = count(Uncached::kFull);
  stats.uncached = stats.uncached_no_notifier + stats.uncached_unwatchable + stats.uncached_busy +
                   stats.uncached_full;
  stats.misses += stats.uncached;
  return stats;
}

Result<void> Core::notifier_status() const {
  if (origin_.forked()) {
    return Error::fixed(ECHILD, "this cache belongs to the parent process; create a new one");
  }
  return monitor_status_;
}

}  // namespace rdmapool::cache
