// Buffers known by their addresses: what Pool and the C interface share.
#pragma once

#include <rdmapool/pool.h>

#include <cerrno>

#include "rdma/pool/regions/address_map.h"

namespace rdmapool {

struct PoolInternals {
  static detail::PoolCore* core(const Pool& pool) noexcept { return pool.core_; }
  static detail::PartitionState* first_partition(const Pool& pool) noexcept { return pool.first_; }
};

namespace detail {

// False, with nothing changed, unless the program holds a buffer of `core` by this address.
inline bool free_by_address(const PoolCore* core, void* address) noexcept {
  const auto is_ours = [core](const Region& region) { return region.core == core; };
  Block block;
  if (!AddressMap::let_go(address, is_ours, block)) [[unlikely]] {
    return false;
  }
  release(block);
  return true;
}

// The region of `core` that holds `inside`, for reading what it has for `device`.
inline Result<const Region*> find_region(const PoolCore* core, const void* inside,
                                         size_t device) noexcept {
  const Region* region = AddressMap::region_at(inside);
  if (region == nullptr || region->core != core) {
    return Error::fixed(EINVAL, "the address is not in this pool; pass one inside a live buffer");
  }
  if (device >= kMaxDevices) return Error::fixed(EINVAL, "no such device; use an id from attach");
  return region;
}

inline Keys keys_of(const RegionFront& region, size_t device) noexcept {
  return {region.lkeys[device].load(std::memory_order_relaxed),
          region.rkeys[device].load(std::memory_order_relaxed)};
}

}  // namespace detail
}  // namespace rdmapool
