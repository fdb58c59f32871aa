#pragma once

#include <infiniband/verbs.h>
#include <rdmapool/detail/fast_path.h>
#include <rdmapool/registrar.h>

#include <chrono>
#include <list>
#include <optional>

#include "rdma/pool/regions/mapping.h"

namespace rdmapool::detail {

class PoolCore;
struct Region;

// A run of bytes in a region, free or lent. Its holder may read `size_class` and count `slices`;
// the rest is under the pool's lock.
struct alignas(64) Fragment {
  std::byte* data = nullptr;
  Region* region = nullptr;
  size_t bytes = 0;
  Fragment* below = nullptr;  // The neighbours in the region.
  Fragment* above = nullptr;
  Fragment* next = nullptr;  // In a free list.
  Fragment* previous = nullptr;
  bool is_free = false;
  uint8_t size_class = 0;  // Its own, where its block says 0 because it is an anchor.
  std::atomic<uint32_t> slices{0};
};

// Why a region stays when it is idle.
enum class Keep : uint8_t {
  kNo,
  kPreallocated,  // It still goes for trim(), and when its room is needed.
  kReserved,
  kCallers,
};

struct DmaBuf {
  int fd;
  uint64_t offset;
};

// One mapping, registered with every attached device.
struct Region : RegionFront {
  explicit Region(Mapping memory) noexcept : mapping(std::move(memory)) {}

  std::byte* data() const noexcept { return mapping.memory().data(); }
  size_t bytes() const noexcept { return mapping.memory().size(); }
  bool admits_caching() const noexcept { return partition.load(std::memory_order_relaxed) != this; }

  // Fixed before it is registered.
  PoolCore* core = nullptr;
  PartitionState* owner = nullptr;
  Mapping mapping;
  std::optional<DmaBuf> dma_buf;
  Access access = Access::kNone;
  bool single_use = false;    // Made for one buffer, and released with it.
  bool for_any_size = false;  // Made ahead of need.

  // DeviceSet's.
  std::atomic<ibv_mr*> mrs[kMaxDevices] = {};
  std::optional<Registration> registrations[kMaxDevices];
  std::atomic<bool> has_stray_key{false};  // A device could not deregister it.
  std::list<Region*>::iterator enrolment;

  // IdleWatch's.
  alignas(64) std::atomic<uint32_t> anchors{0};  // Without those that no cache could keep.

  // Under the pool's lock. What has left the heap is lent, to the program or a thread's cache.
  // With none, the region is idle.
  alignas(64) size_t lent_fragments = 0;
  size_t lent_bytes = 0;
  size_t uncacheable_fragments = 0;
  bool is_unwatched = false;
  Fragment* lowest = nullptr;  // The heap's. It spans an idle region.
  uint8_t size_kind = 0;       // The fit heap's.
  Keep keep = Keep::kNo;
  uint64_t serial = 0;
  std::optional<std::chrono::steady_clock::time_point> seen_idle_at;
  std::list<Region>::iterator position;
};

inline Region& region_of(Block block) noexcept {
  return *static_cast<Region*>(const_cast<RegionFront*>(block.origin.region()));
}

}  // namespace rdmapool::detail
