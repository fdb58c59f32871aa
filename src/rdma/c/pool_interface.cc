#include <rdmapool/pool.h>
#include <rdmapool/rdmapool.h>
#include <rdmapool/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>

#include "rdma/c/pool_handle.h"
#include "rdma/pool/errors.h"
#include "rdma/pool/pool_allocator.h"
#include "rdma/verbs/last_error.h"

namespace rdmapool {
namespace {

using detail::null_argument;
using detail::report;
using detail::status_of;

inline void hand_out(detail::Block block, size_t length, rdmapool_buffer* buffer) noexcept {
  detail::AddressMap::hold_by_address(block);
  const Keys keys = detail::keys_of(*block.origin.region(), 0);
  *buffer = {block.data, length, raw(keys.lkey), raw(keys.rkey)};
}

[[gnu::noinline]] int free_or_explain(rdmapool_pool* pool, void* address) noexcept {
  return pool == nullptr ? null_argument() : status_of(pool->pool->free(address));
}

}  // namespace
}  // namespace rdmapool

using namespace rdmapool;

int rdmapool_create(ibv_pd* pd, int access, const char* settings, rdmapool_pool** pool) try {
  if (pd == nullptr || pool == nullptr) return null_argument();
  const auto parsed = parse_settings(settings != nullptr ? settings : "");
  if (!parsed) return report(parsed.error());
  // Preallocating comes after attaching, so that a refusal is an error and is not trimmed away.
  PoolSettings at_first = *parsed;
  at_first.preallocate = 0;
  auto created = Pool::create(at_first, static_cast<Access>(access));
  if (!created) return report(created.error());
  Pool& made = **created;
  if (const int code = status_of(made.attach(ProtectionDomain::borrow(pd)))) return code;
  if (parsed->preallocate != 0) {
    if (const int code = status_of(made.reconfigure(*parsed))) return code;
  }
  *pool = new rdmapool_pool{PoolInternals::first_partition(made), PoolInternals::core(made),
                            std::move(*created)};
  return 0;
} catch (const std::bad_alloc&) {
  return report(detail::no_bookkeeping_memory());
}

int rdmapool_alloc(rdmapool_pool* pool, size_t length, rdmapool_buffer* buffer) {
  if (pool != nullptr && buffer != nullptr) [[likely]] {
    if (detail::Block block; detail::take_cached(pool->partition, length, block)) {
      hand_out(block, length, buffer);
      return 0;
    }
  }
  return rdmapool_alloc_in(pool, RDMAPOOL_FIRST_PARTITION, length, 0, 0, buffer);
}

int rdmapool_alloc_aligned(rdmapool_pool* pool, size_t length, size_t alignment, int flags,
                           rdmapool_buffer* buffer) {
  return rdmapool_alloc_in(pool, RDMAPOOL_FIRST_PARTITION, length, alignment, flags, buffer);
}

[[gnu::noinline]] int rdmapool_alloc_in(rdmapool_pool* pool, unsigned partition, size_t length,
                                        size_t alignment, int flags, rdmapool_buffer* buffer) {
  if (pool == nullptr || buffer == nullptr) return null_argument();
  const auto options = detail::options_of(partition, alignment, flags);
  if (!options) return report(options.error());
  if (detail::Block cached; pool->core->take_cached(length, *options, cached)) {
    hand_out(cached, length, buffer);
    return 0;
  }
  const auto block = pool->core->allocate(length, *options);
  if (!block) return report(block.error());
  hand_out(*block, length, buffer);
  return 0;
}

int rdmapool_free(rdmapool_pool* pool, void* addr) {
  if (pool != nullptr && detail::free_by_address(pool->core, addr)) [[likely]] {
    return 0;
  }
  return free_or_explain(pool, addr);
}

int rdmapool_keys(rdmapool_pool* pool, const void* inside, uint32_t* lkey, uint32_t* rkey) {
  return rdmapool_device_keys(pool, inside, RDMAPOOL_FIRST_DEVICE, lkey, rkey);
}

int rdmapool_trim(rdmapool_pool* pool) {
  if (pool == nullptr) return null_argument();
  pool->pool->trim();
  return 0;
}

int rdmapool_tick(rdmapool_pool* pool, int* more) {
  if (pool == nullptr) return null_argument();
  const bool again = pool->pool->tick();
  if (more != nullptr) *more = again ? 1 : 0;
  return 0;
}

int rdmapool_configure(rdmapool_pool* pool, const char* settings) try {
  if (pool == nullptr || settings == nullptr) return null_argument();
  const auto parsed = parse_settings(settings, pool->pool->settings());
  return parsed ? status_of(pool->pool->reconfigure(*parsed)) : report(parsed.error());
} catch (const std::bad_alloc&) {
  return report(detail::no_bookkeeping_memory());
}

int rdmapool_get_stats(rdmapool_pool* pool, rdmapool_stats* stats, size_t size) {
  if (pool == nullptr || stats == nullptr) return null_argument();
  const PoolStats now = pool->pool->stats();
  const rdmapool_stats known{.registered_bytes = now.registered_bytes,
                             .in_use_bytes = now.in_use_bytes,
                             .cached_bytes = now.cached_bytes,
                             .free_bytes = now.free_bytes,
                             .unused_bytes = now.unused_bytes,
                             .peak_registered_bytes = now.peak_registered_bytes,
                             .largest_free_bytes = now.largest_free_bytes,
                             .regions = now.regions,
                             .live_buffers = now.live_buffers,
                             .registrations = now.registrations,
                             .deregistrations = now.deregistrations,
                             .failed_allocations = now.failed_allocations};
  std::memset(stats, 0, size);
  std::memcpy(stats, &known, std::min(size, sizeof known));
  return 0;
}

int rdmapool_destroy(rdmapool_pool* pool) {
  if (pool == nullptr) return 0;
  if (pool->queues != 0) {
    return report(Error::fixed(EBUSY, "the pool has queues; destroy them first"));
  }
  if (const int code = status_of(Pool::destroy(pool->pool))) return code;
  delete pool;
  return 0;
}

const char* rdmapool_last_error() { return detail::last_error(); }
