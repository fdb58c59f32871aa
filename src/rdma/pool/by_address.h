// Buffers known by their addresses: what Pool and the C interface share.
#pragma once

#include <rdmapool/pool.h>

#include "rdma/pool/regions/address_map.h"
#include "rdma/pool/regions/partition.h"

namespace rdmapool {

struct PoolInternals {
  static detail::PoolCore* core(const Pool& pool) noexcept { return pool.core_; }
  static detail::PartitionState* first_partition(const Pool& pool) noexcept { return pool.first_; }
};

namespace detail {

// False, with nothing changed, unless the program holds a buffer of `core` by this address.
inline bool free_by_address(const PoolCore* core, void* address) noexcept {
  const auto is_ours = [core](const Region& region) { return region.partition->core == core; };
  Block block;
  if (!AddressMap::let_go(address, is_ours, block)) [[unlikely]] {
    return false;
  }
  release(block);
  return true;
}

inline Keys keys_of(const RegionFront& region, size_t device) noexcept {
  return {region.lkeys[device].load(std::memory_order_relaxed),
          region.rkeys[device].load(std::memory_order_relaxed)};
}

}  // namespace detail
}  // namespace rdmapool
