#include "rdma/registration_cache/core.h"

#include <rdmapool/verbs.h>

#include <cerrno>
#include <new>

#include "rdma/verbs/register_memory.h"

namespace rdmapool::cache {
namespace {

constexpr AddressRange kAllAddresses{0, std::numeric_limits<uintptr_t>::max()};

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

Error cache_out_of_memory() {
  return Error::fixed(ENOMEM, "out of memory for the cache's records");
}

// Holds the lock on a table that is up to date with every event read so far. Entries that are
// dropped meanwhile are deregistered once the lock is let go.
class Core::Locked {
 public:
  explicit Locked(Core& core) noexcept : core_(core) {
    core_.mutex_.lock();
    if (core_.monitor_ && !core_.up_to_date()) apply_events();
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() {
    core_.mutex_.unlock();
    while (Entry* entry = doomed_.pop()) core_.dispose(*entry);
  }

  void invalidate(Entry& entry) noexcept {
    if (entry.state == Entry::State::kInTable) ++core_.counts_.invalidations;
    drop(entry);
  }

  // A leased entry goes with its last lease.
  void drop(Entry& entry) noexcept {
    if (entry.count.close()) doomed_.push(entry);
    core_.table_.detach(entry);
  }

  // Spares those that are leased, even if they were idle when they were found.
  void evict(LinkedQueue<Entry>& idle) noexcept {
    while (Entry* entry = idle.pop()) {
      if (!entry->count.close_if_idle()) continue;
      ++core_.counts_.evictions;
      core_.table_.detach(*entry);
      doomed_.push(*entry);
    }
  }

  bool frees_something() const noexcept { return !doomed_.empty(); }

 private:
  void apply_events() noexcept {
    const uint64_t reads = core_.monitor_->reads();
    while (const Watch* fired = core_.monitor_->take_fired(core_.mailbox_)) {
      invalidate(*reinterpret_cast<Entry*>(fired->cookie));
    }
    core_.reads_applied_ = reads;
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
    : settings_(settings),
      domain_(std::move(domain)),
      table_(settings.max_entries),
      merges_(settings.max_size) {
  if (auto monitor = UnmapMonitor::join()) {
    monitor_ = std::move(*monitor);
    idle_.emplace([this](size_t count) { return evict_for_device(count); });
  } else {
    monitor_status_ = monitor.error();
  }
}

void Core::destroy(std::unique_ptr<Core> core) noexcept {
  core->flush();
  // A leased entry's watch is known to the monitor, which outlives this cache.
  if (core->origin_.forked() || core->in_use()) {
    [[maybe_unused]] const Core* left_alone = core.release();
  }
}

void Core::catch_up() noexcept { const Locked locked(*this); }

Result<Entry*> Core::search_or_register(AddressRange range, Access access) {
  {
    const Locked locked(*this);
    if (Entry* entry = table_.hit_by_search(range, access)) return entry;
  }
  return miss(range, access);
}

// The watch comes first, so that no change to the pages can fall between the two steps.
Result<Entry*> Core::miss(AddressRange range, Access access) {
  // Offsets into a zero-based registration mean nothing for any other range.
  if (includes(access, Access::kZeroBased)) {
    return acquire_uncached(range, access, Uncached::kUnwatchable);
  }
  if (auto valid = validate(access); !valid) return valid.error();

  const AddressRange wanted = range_to_register(range, access);
  if (Entry* merged = register_merged(wanted, access)) return open(*merged, range.begin);

  Entry* entry = prepare(wanted, access);
  if (entry == nullptr) return cache_out_of_memory();
  if (const auto refusal = watch_and_admit(*entry)) {
    give_up(*entry);
    return acquire_uncached(range, access, *refusal);
  }
  if (auto registered = register_entry(*entry); !registered) {
    give_up(*entry);
    return registered.error();
  }
  return open(*entry, range.begin);
}

// Null if no merge pays, or if it fails in any way. It is never worth making room on the device
// for.
Entry* Core::register_merged(AddressRange wanted, Access access) noexcept {
  const AddressRange planned = [&] {
    const Locked locked(*this);
    return merges_.plan(table_, wanted, access);
  }();
  if (wanted.contains(planned)) return nullptr;

  Entry* entry = prepare(planned, access);
  if (entry == nullptr) return nullptr;
  const bool admitted = !watch_and_admit(*entry).has_value();
  if (admitted && register_entry(*entry, Refusal::kGiveUp)) return entry;
  give_up(*entry);
  const std::lock_guard lock(mutex_);
  merges_.note_refusal(planned);
  return nullptr;
}

// The entries that it replaces have served hits until now.
Entry* Core::open(Entry& entry, uintptr_t start_address) noexcept {
  Locked locked(*this);
  if (entry.state == Entry::State::kInTable) {
    LinkedQueue<Entry> replaced = replaced_by(table_, entry);
    while (Entry* narrower = replaced.pop()) locked.drop(*narrower);
    table_.open(entry, start_address);
  }
  ++counts_.misses;
  return &entry;
}

Entry* Core::prepare(AddressRange range, Access access) noexcept {
  const Locked locked(*this);
  Entry* entry = table_.allocate();
  if (entry == nullptr) return nullptr;
  entry->describe(range, access);
  entry->state = Entry::State::kPreparing;
  entry->count.add();
  entry->core = this;
  return entry;
}

std::optional<Core::Uncached> Core::watch_and_admit(Entry& entry) noexcept {
  const size_t bytes = entry.pinned_bytes();
  if (settings_.max_entries == 0 || bytes > settings_.max_size) return Uncached::kFull;
  if (auto watched = monitor_->watch(*entry.watch, entry.range, mailbox_); !watched) {
    return watched.error().code() == EAGAIN ? Uncached::kBusy : Uncached::kUnwatchable;
  }

  Locked locked(*this);
  if (entry.state != Entry::State::kPreparing) return Uncached::kBusy;
  if (excess_with(bytes).any()) {
    LinkedQueue<Entry> replaced = replaced_by(table_, entry);
    locked.evict(replaced);
  }
  for (auto excess = excess_with(bytes); excess.any(); excess = excess_with(bytes)) {
    LinkedQueue<Entry> idle;
    if (!table_.find_idle(excess, idle)) return Uncached::kFull;
    locked.evict(idle);
  }
  if (!table_.insert(entry)) return Uncached::kFull;
  return {};
}

// How far one more entry would go beyond the limits.
EntryTable::Usage Core::excess_with(size_t new_bytes) const noexcept {
  const EntryTable::Usage usage = table_.usage();
  const size_t free_bytes = settings_.max_size - usage.bytes;
  return {.entries = usage.entries < settings_.max_entries ? 0U : 1U,
          .bytes = new_bytes - std::min(new_bytes, free_bytes)};
}

Result<void> Core::register_entry(Entry& entry, Refusal refusal) noexcept try {
  const std::span memory(static_cast<std::byte*>(entry.range.address()), entry.range.bytes());
  // A single-use registration ends with its lease, and an on-demand one is never marked.
  const bool unmark =
      !entry.single_use && !includes(entry.access, Access::kOnDemand) && fork_safety_.enabled();
  const auto attempt = [&] {
    std::optional<UnmarkPages> unmarking;
    if (unmark) unmarking.emplace(entry.range.whole_pages());
    return detail::register_memory_once(domain_.get(), memory, entry.access);
  };
  const auto mr = refusal == Refusal::kGiveUp ? attempt()
                                              : detail::IdleRegistrations::give_way_to(
                                                    attempt, can_cache() ? &*idle_ : nullptr);
  if (!mr) return mr.error();
  entry.mr.reset(*mr);
  entry.keys = {LocalKey{entry.mr->lkey}, RemoteKey{entry.mr->rkey}};
  return {};
} catch (const std::bad_alloc&) {
  return cache_out_of_memory();
}

// False if there is no point in trying again. Entries found stale on the way make room too.
bool Core::evict_for_device(size_t count) noexcept {
  Locked locked(*this);
  LinkedQueue<Entry> idle;
  table_.find_idle({.entries = count}, idle);
  const bool found_any = !idle.empty();
  locked.evict(idle);
  return found_any || locked.frees_something();
}

// For an entry that never opened.
void Core::give_up(Entry& entry) noexcept {
  {
    const Locked locked(*this);
    table_.detach(entry);
  }
  if (entry.count.drop()) dispose(entry);
}

void Core::dispose(Entry& entry) noexcept {
  monitor_->unwatch(*entry.watch);
  entry.mr.reset();
  const std::lock_guard lock(mutex_);
  table_.recycle(entry);
}

Result<Entry*> Core::acquire_without_notifier(std::optional<AddressRange> range, Access access) {
  if (!range) return bad_range();
  return acquire_uncached(*range, access, Uncached::kNoNotifier);
}

Result<Entry*> Core::acquire_uncached(AddressRange range, Access access, Uncached reason) {
  std::unique_ptr<Entry> entry(new (std::nothrow) Entry);
  if (!entry) return cache_out_of_memory();
  entry->describe(range, access);
  entry->core = this;
  entry->single_use = true;
  if (auto registered = register_entry(*entry); !registered) return registered.error();
  ++uncached_[static_cast<size_t>(reason)];
  retain(*entry);
  return entry.release();
}

void Core::retain(Entry& entry) noexcept {
  if (entry.origin.forked()) return;
  entry.count.add();
  if (entry.single_use) ++entry.core->uncached_leases_;
}

void Core::release_uncached(Entry& entry) noexcept {
  if (entry.count.drop()) delete &entry;
  --uncached_leases_;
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
    const EntryTable::Totals totals = table_.totals();
    stats.hits = totals.hits;
    stats.leases = totals.leases + uncached_leases_;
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

bool Core::in_use() noexcept {
  if (origin_.forked()) return false;
  catch_up();
  // An entry that is giving way on another thread would pass for a lease being released.
  const auto paused = detail::IdleRegistrations::pause();
  const std::lock_guard lock(mutex_);
  return table_.totals().leases != 0 || table_.has_entries_outside() || uncached_leases_ != 0;
}

Result<void> Core::notifier_status() const {
  if (origin_.forked()) {
    return Error::fixed(ECHILD, "this cache belongs to the parent process; create a new one");
  }
  return monitor_status_;
}

}  // namespace rdmapool::cache
