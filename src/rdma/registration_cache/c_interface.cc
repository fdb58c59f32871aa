// A rdmapool_cache is a Core, and a rdmapool_lease is an Entry, so that a hit allocates nothing.
#include <rdmapool/rdmapool_cache.h>
#include <rdmapool/verbs.h>

#include <cerrno>
#include <cstring>
#include <new>

#include "rdma/registration_cache/core.h"
#include "rdma/verbs/last_error.h"

namespace {

using rdmapool::cache::Core;
using rdmapool::cache::Entry;
using rdmapool::detail::null_argument;
using rdmapool::detail::report;
using rdmapool::detail::status_of;

Core* core_of(rdmapool_cache* cache) { return reinterpret_cast<Core*>(cache); }

const Entry* entry_of(const rdmapool_lease* lease) { return reinterpret_cast<const Entry*>(lease); }

rdmapool::Keys keys_of(const rdmapool_lease* lease) {
  return lease != nullptr ? entry_of(lease)->keys : rdmapool::Keys{};
}

}  // namespace

int rdmapool_cache_create(ibv_pd* pd, const char* settings, rdmapool_cache** cache) try {
  if (pd == nullptr || cache == nullptr) return null_argument();
  const auto parsed = rdmapool::parse_cache_settings(settings != nullptr ? settings : "");
  if (!parsed) return report(parsed.error());
  auto core = Core::create(rdmapool::ProtectionDomain::borrow(pd), *parsed);
  if (!core) return report(core.error());
  *cache = reinterpret_cast<rdmapool_cache*>(core->release());
  return 0;
} catch (const std::bad_alloc&) {
  return report(rdmapool::cache::cache_out_of_memory());
}

int rdmapool_cache_acquire(rdmapool_cache* cache, void* addr, size_t length, int access,
                           rdmapool_lease** lease) try {
  if (cache == nullptr || lease == nullptr) return null_argument();
  const auto entry = core_of(cache)->acquire(addr, length, static_cast<rdmapool::Access>(access));
  if (!entry) return report(entry.error());
  *lease = reinterpret_cast<rdmapool_lease*>(*entry);
  return 0;
} catch (const std::bad_alloc&) {
  return report(rdmapool::cache::cache_out_of_memory());
}

uint32_t rdmapool_lease_lkey(const rdmapool_lease* lease) { return raw(keys_of(lease).lkey); }

uint32_t rdmapool_lease_rkey(const rdmapool_lease* lease) { return raw(keys_of(lease).rkey); }

ibv_mr* rdmapool_lease_mr(const rdmapool_lease* lease) {
  return lease != nullptr ? entry_of(lease)->mr.get() : nullptr;
}

int rdmapool_lease_access(const rdmapool_lease* lease) {
  return lease != nullptr ? static_cast<int>(entry_of(lease)->access) : 0;
}

void rdmapool_lease_release(rdmapool_lease* lease) {
  if (lease != nullptr) Core::release(*reinterpret_cast<Entry*>(lease));
}

int rdmapool_cache_invalidate(rdmapool_cache* cache, const void* addr, size_t length) {
  if (cache == nullptr) return null_argument();
  return status_of(core_of(cache)->invalidate(addr, length));
}

int rdmapool_cache_flush(rdmapool_cache* cache) {
  if (cache == nullptr) return null_argument();
  core_of(cache)->flush();
  return 0;
}

int rdmapool_cache_get_stats(rdmapool_cache* cache, rdmapool_cache_stats* stats, size_t size) {
  if (cache == nullptr || stats == nullptr) return null_argument();
  const rdmapool::CacheStats now = core_of(cache)->stats();
  const rdmapool_cache_stats known{.hits = now.hits,
                                   .misses = now.misses,
                                   .evictions = now.evictions,
                                   .invalidations = now.invalidations,
                                   .uncached = now.uncached,
                                   .uncached_no_notifier = now.uncached_no_notifier,
                                   .uncached_unwatchable = now.uncached_unwatchable,
                                   .uncached_busy = now.uncached_busy,
                                   .uncached_full = now.uncached_full,
                                   .entries = now.entries,
                                   .cached_bytes = now.cached_bytes,
                                   .leases = now.leases};
  std::memset(stats, 0, size);
  std::memcpy(stats, &known, std::min(size, sizeof known));
  return 0;
}

int rdmapool_cache_destroy(rdmapool_cache* cache) {
  if (cache == nullptr) return 0;
  if (core_of(cache)->in_use()) {
    return report(rdmapool::Error::fixed(EBUSY, "the cache has leases; release them all first"));
  }
  Core::destroy(std::unique_ptr<Core>(core_of(cache)));
  return 0;
}
