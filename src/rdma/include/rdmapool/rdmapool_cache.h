/* The registration cache, for C. See <rdmapool/registration_cache.h> for the details.
 *
 * Functions return 0 or a positive errno, and may be called from any thread. After a failure,
 * rdmapool_last_error() in <rdmapool/rdmapool.h> gives the cause. */
#ifndef RDMAPOOL_RDMAPOOL_CACHE_H
#define RDMAPOOL_RDMAPOOL_CACHE_H

#include <infiniband/verbs.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */
typedef struct rdmapool_cache rdmapool_cache;
typedef struct rdmapool_lease rdmapool_lease;
/* NOLINTEND(modernize-use-using) */

/* As rdmapool::CacheStats. New fields go at the end. */
struct rdmapool_cache_stats {
  uint64_t hits;
  uint64_t misses;
  uint64_t evictions;
  uint64_t invalidations;
  uint64_t uncached;
  uint64_t uncached_no_notifier;
  uint64_t uncached_unwatchable;
  uint64_t uncached_busy;
  uint64_t uncached_full;
  uint64_t entries;
  uint64_t cached_bytes;
  uint64_t leases;
};

/* `pd` must outlive the cache. `settings` is NULL, or a list such as
 * "max_entries=1000,max_size=1G,concurrent_unmap=no". */
int rdmapool_cache_create(struct ibv_pd* pd, const char* settings, rdmapool_cache** cache);

/* `access` is a set of ibv_access_flags. Release once for each success, even where two acquires
 * give the same pointer. */
int rdmapool_cache_acquire(rdmapool_cache* cache, void* addr, size_t length, int access,
                           rdmapool_lease** lease);
uint32_t rdmapool_lease_lkey(const rdmapool_lease* lease);
uint32_t rdmapool_lease_rkey(const rdmapool_lease* lease);
/* The registration and its ibv_access_flags, for ibv_bind_mw. It may have more bytes and rights
 * than were asked for, and stays the cache's. Unbind a window before releasing its lease. */
struct ibv_mr* rdmapool_lease_mr(const rdmapool_lease* lease);
int rdmapool_lease_access(const rdmapool_lease* lease);
/* Does nothing with NULL. */
void rdmapool_lease_release(rdmapool_lease* lease);

/* Drop the entries that share a page with the range, or all. Held leases stay valid. */
int rdmapool_cache_invalidate(rdmapool_cache* cache, const void* addr, size_t length);
int rdmapool_cache_flush(rdmapool_cache* cache);

/* `size` is sizeof *stats, so that the structure can grow. */
int rdmapool_cache_get_stats(rdmapool_cache* cache, struct rdmapool_cache_stats* stats,
                             size_t size);

/* EBUSY: leases are held; nothing changes. Does nothing with NULL. */
int rdmapool_cache_destroy(rdmapool_cache* cache);

#ifdef __cplusplus
}
#endif

#endif
