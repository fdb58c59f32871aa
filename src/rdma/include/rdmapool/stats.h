// What a pool reports about itself.
#pragma once

#include <rdmapool/access.h>

#include <cstddef>
#include <cstdint>

namespace rdmapool {

// registered_bytes == in_use_bytes + cached_bytes + free_bytes + unused_bytes, always. While other
// threads allocate, the split between the first two is approximate.
struct PoolStats {
  size_t registered_bytes = 0;  // All regions, each once, however many devices are attached.
  size_t in_use_bytes = 0;      // Live buffers, at their rounded sizes.
  size_t cached_bytes = 0;      // In threads' caches.
  size_t free_bytes = 0;        // Gaps in regions that are partly used.
  size_t unused_bytes = 0;      // Whole idle regions.

  size_t peak_registered_bytes = 0;
  size_t locked_bytes = 0;        // Charged to RLIMIT_MEMLOCK: once for each device and ring.
  size_t hugetlb_bytes = 0;       // Regions on hugetlb pages.
  size_t largest_free_bytes = 0;  // The largest gap or idle region.
  double fragmentation = 0;       // free_bytes over the size of the regions that are not idle.

  size_t regions = 0;
  size_t live_buffers = 0;
  size_t devices = 0;
  size_t waiting = 0;

  uint64_t registrations = 0;  // Regions: registrations - deregistrations == regions.
  uint64_t deregistrations = 0;
  uint64_t refused_registrations = 0;
  uint64_t failed_allocations = 0;  // For lack of memory.
  uint64_t waits = 0;               // Calls of wait() that had to queue.
  uint64_t cache_drains = 0;        // Times that a thread's cache was closed and emptied.
};

enum class PageKind : uint8_t { kPlain, kTransparentHuge, kHugetlb };

// One of a pool's sets of regions. The default value is the one that the pool was created with.
enum class Partition : uint8_t {};

struct RegionInfo {
  const std::byte* address = nullptr;
  size_t size_bytes = 0;
  size_t in_use_bytes = 0;
  size_t live_buffers = 0;
  Partition partition{};
  Access access = Access::kNone;
  PageKind pages = PageKind::kPlain;  // Transparent huge pages are asked for, not promised.
};

}  // namespace rdmapool
