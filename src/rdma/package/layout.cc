// What a program compiles into itself from the public headers. This is no part of the library: the
// build reads the figures from its assembly, and compares them with released_layout.txt.
#include <rdmapool/memory_resource.h>
#include <rdmapool/pool.h>
#include <rdmapool/rdmapool.h>
#include <rdmapool/rdmapool_cache.h>
#include <rdmapool/registrar.h>
#include <rdmapool/registration_cache.h>
#include <rdmapool/slice.h>
#include <rdmapool/unmap_notifier.h>
#include <rdmapool/verbs.h>

#include <cstddef>

#include "rdma/pool/settings/settings_v1.h"

// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-sizeof-expression)
#define FIGURE(name, value) asm volatile(".ascii \"layout: " name " %c0\"" : : "i"(long(value)))
#define VALUE(constant) FIGURE(#constant, constant)
#define FIELD(type, field)                                   \
  FIGURE(#type "." #field " offset", offsetof(type, field)); \
  FIGURE(#type "." #field " size", sizeof(decltype(type::field)))
#define TYPE(type)                     \
  FIGURE(#type " size", sizeof(type)); \
  FIGURE(#type " alignment", alignof(type))

namespace rdmapool::detail {

void lay_out_fast_path() {
  VALUE(kGranuleBytes);
  VALUE(kPageBytes);
  VALUE(kLargestCachedBytes);
  VALUE(kSizeClasses);
  VALUE(kSizeSteps);
  VALUE(kMaxDevices);
  FIGURE("size_step(64)", (std::integral_constant<size_t, size_step(64)>::value));
  FIGURE("size_step(65)", (std::integral_constant<size_t, size_step(65)>::value));
  FIGURE("size_step(4096)", (std::integral_constant<size_t, size_step(4096)>::value));
  FIGURE("size_step(4097)", (std::integral_constant<size_t, size_step(4097)>::value));
  FIGURE("size_step(8193)", (std::integral_constant<size_t, size_step(8193)>::value));
  TYPE(RegionFront);
  FIELD(RegionFront, partition);
  FIELD(RegionFront, lkeys);
  FIELD(RegionFront, rkeys);
  TYPE(Origin);
  FIELD(Origin, bits_);
  TYPE(Block);
  FIELD(Block, data);
  FIELD(Block, origin);
  TYPE(Bin);
  FIELD(Bin, top);
  FIELD(Bin, bottom);
  FIELD(Bin, limit);
  TYPE(CacheFront);
  FIELD(CacheFront, open_for);
  FIELD(CacheFront, inside);
  FIELD(CacheFront, bins);
  FIELD(CacheFront, class_of_step);
}

void lay_out_pool() {
  VALUE(Strategy::kFit);
  VALUE(Strategy::kBuddy);
  VALUE(Strategy::kJemalloc);
  VALUE(Strategy::kDirect);
  VALUE(HugePages::kAuto);
  VALUE(HugePages::kTransparent);
  VALUE(HugePages::kOff);
  VALUE(PageKind::kPlain);
  VALUE(PageKind::kTransparentHuge);
  VALUE(PageKind::kHugetlb);
  VALUE(kAutoMaxSize);
  TYPE(RegisteredBytes);
  FIELD(RegisteredBytes, block_);
  FIELD(RegisteredBytes, size_);
  TYPE(Buffer);
  TYPE(Slice);
  FIELD(Slice, shared_);
  TYPE(Pool);
  FIELD(Pool, first_);
  TYPE(AllocateOptions);
  FIELD(AllocateOptions, alignment);
  FIELD(AllocateOptions, zeroed);
  FIELD(AllocateOptions, partition);
  TYPE(Waiter);
  TYPE(Waiter::Place);
  FIELD(Waiter::Place, next);
  FIELD(Waiter::Place, previous);
  FIELD(Waiter::Place, queued);
  FIELD(Waiter::Place, bytes);
  FIELD(Waiter::Place, options);
  FIELD(Waiter::Place, granted);
  FIELD(Waiter::Place, refusal);
  TYPE(MemoryResource);
  FIELD(MemoryResource, pool_);
  FIELD(MemoryResource, partition_);
  TYPE(MemoryLimits);
  FIELD(MemoryLimits, lockable_bytes);
  FIELD(MemoryLimits, available_bytes);
  TYPE(PoolStats);
  FIELD(PoolStats, registered_bytes);
  FIELD(PoolStats, in_use_bytes);
  FIELD(PoolStats, cached_bytes);
  FIELD(PoolStats, free_bytes);
  FIELD(PoolStats, unused_bytes);
  FIELD(PoolStats, peak_registered_bytes);
  FIELD(PoolStats, locked_bytes);
  FIELD(PoolStats, hugetlb_bytes);
  FIELD(PoolStats, largest_free_bytes);
  FIELD(PoolStats, fragmentation);
  FIELD(PoolStats, regions);
  FIELD(PoolStats, live_buffers);
  FIELD(PoolStats, devices);
  FIELD(PoolStats, waiting);
  FIELD(PoolStats, registrations);
  FIELD(PoolStats, deregistrations);
  FIELD(PoolStats, refused_registrations);
  FIELD(PoolStats, failed_allocations);
  FIELD(PoolStats, waits);
  FIELD(PoolStats, cache_drains);
  TYPE(RegionInfo);
  FIELD(RegionInfo, address);
  FIELD(RegionInfo, size_bytes);
  FIELD(RegionInfo, in_use_bytes);
  FIELD(RegionInfo, live_buffers);
  FIELD(RegionInfo, partition);
  FIELD(RegionInfo, access);
  FIELD(RegionInfo, pages);
}

// Each version of the settings keeps the name that its figures were recorded under.
void lay_out_settings() {
  using PoolSettingsV2 = rdmapool::PoolSettings;
  using v1::PoolSettings;
  TYPE(PoolSettings);
  FIELD(PoolSettings, strategy);
  FIELD(PoolSettings, region_size);
  FIELD(PoolSettings, max_unused);
  FIELD(PoolSettings, max_size);
  FIELD(PoolSettings, preallocate);
  FIELD(PoolSettings, trim_delay);
  FIELD(PoolSettings, huge_pages);
  FIELD(PoolSettings, numa_node);
  FIELD(PoolSettings, thread_cache);
  TYPE(PoolSettingsV2);
  FIELD(PoolSettingsV2, strategy);
  FIELD(PoolSettingsV2, region_size);
  FIELD(PoolSettingsV2, max_unused);
  FIELD(PoolSettingsV2, max_size);
  FIELD(PoolSettingsV2, preallocate);
  FIELD(PoolSettingsV2, trim_delay);
  FIELD(PoolSettingsV2, huge_pages);
  FIELD(PoolSettingsV2, numa_node);
  FIELD(PoolSettingsV2, thread_cache);
  FIELD(PoolSettingsV2, page_align);
}

// Only the library makes devices, domains and regions, so they may grow at the end.
void lay_out_verbs() {
  VALUE(Access::kLocalWrite);
  VALUE(Access::kRemoteWrite);
  VALUE(Access::kRemoteRead);
  VALUE(Access::kRemoteAtomic);
  VALUE(Access::kMemoryWindowBind);
  VALUE(Access::kZeroBased);
  VALUE(Access::kOnDemand);
  VALUE(Access::kHugetlb);
  VALUE(Access::kRelaxedOrdering);
  TYPE(Error);
  FIELD(Error, code_);
  FIELD(Error, fixed_);
  FIELD(Error, owned_);
  TYPE(Result<Buffer>);
  FIELD(Result<Buffer>, ok_);
  TYPE(Result<void>);
  TYPE(Keys);
  FIELD(Keys, lkey);
  FIELD(Keys, rkey);
  TYPE(Registration);
  FIELD(Registration, keys);
  FIELD(Registration, handle);
  FIELD(Device, context_);
  FIELD(ProtectionDomain, pd_);
  FIELD(ProtectionDomain, max_regions_);
  TYPE(Metadata);
  FIELD(Metadata, value_);
  FIELD(Metadata, type_);
  FIELD(MemoryRegion, domain_);
  FIELD(MemoryRegion, metadata_);
  FIELD(MemoryRegion, memory_);
  FIELD(MemoryRegion, access_);
  FIELD(MemoryRegion, mr_);
}

void lay_out_registration_cache() {
  TYPE(Lease);
  FIELD(Lease, entry_);
  FIELD(Lease, keys_);
  TYPE(CacheSettings);
  FIELD(CacheSettings, max_entries);
  FIELD(CacheSettings, max_size);
  FIELD(CacheSettings, concurrent_unmap);
  TYPE(CacheStats);
  FIELD(CacheStats, hits);
  FIELD(CacheStats, misses);
  FIELD(CacheStats, evictions);
  FIELD(CacheStats, invalidations);
  FIELD(CacheStats, uncached);
  FIELD(CacheStats, uncached_no_notifier);
  FIELD(CacheStats, uncached_unwatchable);
  FIELD(CacheStats, uncached_busy);
  FIELD(CacheStats, uncached_full);
  FIELD(CacheStats, entries);
  FIELD(CacheStats, cached_bytes);
  FIELD(CacheStats, leases);
}

// The statistics may grow at the end, since the caller passes their size.
void lay_out_c_interface() {
  VALUE(RDMAPOOL_ZERO);
  TYPE(rdmapool_buffer);
  FIELD(rdmapool_buffer, addr);
  FIELD(rdmapool_buffer, length);
  FIELD(rdmapool_buffer, lkey);
  FIELD(rdmapool_buffer, rkey);
  FIELD(rdmapool_stats, registered_bytes);
  FIELD(rdmapool_stats, in_use_bytes);
  FIELD(rdmapool_stats, cached_bytes);
  FIELD(rdmapool_stats, free_bytes);
  FIELD(rdmapool_stats, unused_bytes);
  FIELD(rdmapool_stats, peak_registered_bytes);
  FIELD(rdmapool_stats, largest_free_bytes);
  FIELD(rdmapool_stats, regions);
  FIELD(rdmapool_stats, live_buffers);
  FIELD(rdmapool_stats, registrations);
  FIELD(rdmapool_stats, deregistrations);
  FIELD(rdmapool_stats, failed_allocations);
  FIELD(rdmapool_cache_stats, hits);
  FIELD(rdmapool_cache_stats, misses);
  FIELD(rdmapool_cache_stats, evictions);
  FIELD(rdmapool_cache_stats, invalidations);
  FIELD(rdmapool_cache_stats, uncached);
  FIELD(rdmapool_cache_stats, uncached_no_notifier);
  FIELD(rdmapool_cache_stats, uncached_unwatchable);
  FIELD(rdmapool_cache_stats, uncached_busy);
  FIELD(rdmapool_cache_stats, uncached_full);
  FIELD(rdmapool_cache_stats, entries);
  FIELD(rdmapool_cache_stats, cached_bytes);
  FIELD(rdmapool_cache_stats, leases);
}

}  // namespace rdmapool::detail
// NOLINTEND(bugprone-macro-parentheses,bugprone-sizeof-expression)
