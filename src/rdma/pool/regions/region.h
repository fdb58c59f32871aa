#pragma once

#include <rdmapool/detail/fast_path.h>
#include <rdmapool/registrar.h>

#include <chrono>
#include <list>
#include <optional>

#include "rdma/pool/regions/mapping.h"

namespace rdmapool::detail {

struct Region;

// A run of bytes in a region, free or lent. All but `slices` is under the pool's lock.
struct alignas(64) Fragment {
  std::byte* data = nullptr;
  Region* region = nullptr;
  size_t bytes = 0;
  Fragment* below = nullptr;  // The neighbours in the region.
  Fragment* above = nullptr;
  Fragment* next = nullptr;  // In a free list.
  Fragment* previous = nullptr;
  bool is_free = false;
  std::atomic<uint32_t> slices{0};
};

// One mapping, registered with every attached device. All but the front is under the pool's lock.
struct Region : RegionFront {
  explicit Region(Mapping memory) noexcept : mapping(std::move(memory)) {}

  std::byte* data() const noexcept { return mapping.memory().data(); }
  size_t bytes() const noexcept { return mapping.memory().size(); }

  Mapping mapping;
  uint64_t serial = 0;
  bool single_use = false;  // Made for one buffer, and released with it.
  std::optional<Registration> registrations[kMaxDevices];

  // What has left the heap, for the program or a thread's cache. With none, the region is idle.
  alignas(64) size_t lent_fragments = 0;
  size_t lent_bytes = 0;
  Fragment* lowest = nullptr;  // The heap's. It spans an idle region.
  bool for_small = false;      // The fit heap's.
  std::optional<std::chrono::steady_clock::time_point> seen_idle_at;
  std::list<Region>::iterator position;
};

}  // namespace rdmapool::detail
