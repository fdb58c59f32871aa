#pragma once

#include <rdmapool/detail/fast_path.h>
#include <rdmapool/registrar.h>

#include <chrono>
#include <list>
#include <optional>

#include "rdma/pool/mapping.h"

namespace rdmapool::detail {

// One mapping, registered with every attached device. All but the front is under the pool's lock.
struct alignas(64) Region : RegionFront {
  explicit Region(Mapping memory) noexcept : mapping(std::move(memory)) {}

  std::byte* data() const noexcept { return mapping.memory().data(); }
  size_t bytes() const noexcept { return mapping.memory().size(); }

  Mapping mapping;
  uint64_t serial = 0;
  bool single_use = false;  // Made for one buffer, and released with it.
  std::optional<Registration> registrations[kMaxDevices];

  // What has left the heap, for the program or a thread's cache. With none, the region is idle.
  size_t lent_fragments = 0;
  size_t lent_bytes = 0;
  Fragment* lowest = nullptr;  // The heap's. It spans an idle region.
  std::optional<std::chrono::steady_clock::time_point> seen_idle_at;
  std::list<Region>::iterator position;
};

inline Region& region_of(const Fragment& fragment) noexcept {
  return *static_cast<Region*>(fragment.region);
}

}  // namespace rdmapool::detail
