// Reuses registrations of memory that the program allocated itself.
#pragma once

#include <rdmapool/access.h>
#include <rdmapool/keys.h>
#include <rdmapool/result.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <utility>

struct ibv_mr;  // NOLINT(readability-identifier-naming)

namespace rdmapool {

class ProtectionDomain;

namespace cache {
class Core;
struct Entry;
}  // namespace cache

struct CacheSettings {
  // 0 caches nothing.
  size_t max_entries = 16384;
  // In bytes, counting each entry's whole pages.
  size_t max_size = std::numeric_limits<size_t>::max();
  // False saves a system call on each hit. The program must then never release memory on one
  // thread while another acquires.
  bool concurrent_unmap = true;
};

// Reads a list such as "max_entries=1000,max_size=1G,concurrent_unmap=no".
Result<CacheSettings> parse_cache_settings(std::string_view list);

struct CacheStats {
  // Each successful acquire is one or the other.
  uint64_t hits = 0;
  uint64_t misses = 0;

  uint64_t evictions = 0;      // For a limit, or for a refused registration, anyone's.
  uint64_t invalidations = 0;  // By released pages, invalidate() or flush().

  // Misses whose registration served one lease only: the sum of the four below.
  uint64_t uncached = 0;
  uint64_t uncached_no_notifier = 0;  // See RegistrationCache::notifier_status.
  uint64_t uncached_unwatchable = 0;  // Mostly memory that is not private and anonymous.
  uint64_t uncached_busy = 0;         // Another thread was in the middle of releasing memory.
  uint64_t uncached_full = 0;         // No eviction could make room.

  uint64_t entries = 0;
  uint64_t cached_bytes = 0;
  uint64_t leases = 0;
};

// Keeps a registration alive. A copy counts as another lease. If the memory is released meanwhile,
// the keys go on naming the old pages, and the lease is still safe to release.
//
// Threads: one at a time for each object, and any thread may release it.
// Ownership: the cache should outlive it. If not, it stays valid, and the cache's records leak.
class [[nodiscard]] Lease {
 public:
  Lease() noexcept = default;
  Lease(const Lease& other) noexcept;
  Lease(Lease&& other) noexcept
      : entry_(std::exchange(other.entry_, nullptr)), keys_(std::exchange(other.keys_, {})) {}
  Lease& operator=(Lease other) noexcept {
    std::swap(entry_, other.entry_);
    std::swap(keys_, other.keys_);
    return *this;
  }
  ~Lease() {
    if (entry_ != nullptr) release();
  }

  explicit operator bool() const noexcept { return entry_ != nullptr; }
  Keys keys() const noexcept { return keys_; }
  LocalKey lkey() const noexcept { return keys_.lkey; }
  RemoteKey rkey() const noexcept { return keys_.rkey; }

  // The registration, for ibv_bind_mw. It may have more bytes and rights than were asked for, and
  // stays the cache's. Unbind a window before releasing its lease. Null and kNone if empty.
  ibv_mr* mr() const noexcept;
  Access access() const noexcept;

  // Leaves the lease empty. Does nothing to an empty one.
  void release() noexcept;

 private:
  friend class RegistrationCache;
  explicit Lease(cache::Entry& entry) noexcept;

  cache::Entry* entry_ = nullptr;
  Keys keys_;
};

// Once pages have been released or replaced, on any thread, no acquire gets their old
// registration. Where that cannot be assured, each lease gets a registration of its own.
// docs/library/registration-cache.md lists what the kernel does not report.
//
// Threads: any. Not to be called from inside an allocator or a signal handler.
// Fork: in a child, an inherited cache caches nothing, and leaves the parent's registrations alone.
class RegistrationCache {
 public:
  static Result<std::unique_ptr<RegistrationCache>> create(std::shared_ptr<ProtectionDomain> domain,
                                                           const CacheSettings& settings = {});

  RegistrationCache(const RegistrationCache&) = delete;
  RegistrationCache& operator=(const RegistrationCache&) = delete;
  ~RegistrationCache();

  // A range inside a cached one with at least this access is a hit. A remote key therefore stays
  // valid after its lease ends: invalidate() revokes it. Overlapping ranges may come to share one
  // registration, unless the access has remote rights or binds windows.
  //
  // EINVAL for a null, empty or wrapping range or an invalid access. Otherwise the device's error,
  // which is ENOMEM only once no cache in the process has an idle entry left to evict.
  Result<Lease> acquire(const void* address, size_t bytes, Access access);

  // Drops every entry that shares a page with the range. Leased ones are deregistered on release.
  Result<void> invalidate(const void* address, size_t bytes);
  // The same for all entries.
  void flush();

  // Takes time in proportion to the number of entries.
  CacheStats stats();

  // An error says why this cache cannot hear of unmapping, and so caches nothing.
  Result<void> notifier_status() const;

 private:
  explicit RegistrationCache(std::unique_ptr<cache::Core> core) noexcept;

  std::unique_ptr<cache::Core> core_;
};

}  // namespace rdmapool
