// A pool's regions and devices: every region is registered with every device, and is in its
// partition's heap. Decides nothing about when to grow or shrink.
//
// Threads: under the pool's lock.
#pragma once

#include <rdmapool/registrar.h>
#include <rdmapool/stats.h>

#include <array>
#include <list>
#include <vector>

#include "rdma/pool/regions/partition.h"
#include "rdma/pool/strategies/fragment_store.h"
#include "rdma/pool/strategies/heap.h"

namespace rdmapool::detail {

class RegionSet {
 public:
  explicit RegionSet(FragmentStore& store) noexcept : store_(store) {}
  RegionSet(const RegionSet&) = delete;
  RegionSet& operator=(const RegionSet&) = delete;

  // The new region is the last of idle().
  Result<void> grow(PartitionState& partition, RegionPlan plan,
                    const PoolSettings& settings) noexcept;
  void release(Region& idle_region) noexcept;
  void release_all_idle() noexcept;

  // Empty if the partition needs another region.
  Block lend(PartitionState& partition, Shape shape, uint8_t size_class,
             Search search = Search::kQuick) noexcept;
  // Like lend, but leaves idle regions idle.
  Block lend_from_busy(PartitionState& partition, Shape shape, uint8_t size_class) noexcept;
  void take_back(Block block) noexcept;

  // All regions or none are registered.
  Result<DeviceId> attach(const std::shared_ptr<Registrar>& registrar);
  // Returns the registrar, for the caller to destroy without the lock.
  std::shared_ptr<Registrar> detach(DeviceId device) noexcept;
  Result<void> check_devices_support(Access access) const;
  unsigned lock_charges() const noexcept;

  // Longest idle first.
  std::list<Region>& idle() noexcept { return idle_; }
  size_t registered_bytes() const noexcept { return registered_bytes_; }
  size_t unused_bytes() const noexcept { return unused_bytes_; }
  size_t lent_fragments() const noexcept { return lent_fragments_; }
  // At least as large as every region that is not single-use.
  size_t largest_region_bytes() const noexcept { return largest_region_bytes_; }

  // Counts what is in threads' caches as in use.
  PoolStats stats() const noexcept;
  std::vector<RegionInfo> describe() const;

 private:
  Result<void> add_region(PartitionState& partition, RegionPlan plan, const PoolSettings& settings);
  Result<void> register_with(size_t device, Region& region) noexcept;
  void deregister_from(size_t device, Region& region) noexcept;
  void deregister(Region& region) noexcept;
  Block note_lent(Fragment* fragment, uint8_t size_class) noexcept;
  void note_size(const Region& region) noexcept;
  void forget_size(size_t bytes) noexcept;

  FragmentStore& store_;
  std::list<Region> busy_;
  std::list<Region> idle_;
  size_t lent_fragments_ = 0;
  size_t lent_bytes_ = 0;
  size_t unused_bytes_ = 0;
  size_t registered_bytes_ = 0;
  size_t peak_registered_bytes_ = 0;
  size_t hugetlb_bytes_ = 0;
  size_t largest_region_bytes_ = 0;
  size_t regions_of_largest_size_ = 0;
  uint64_t registrations_ = 0;
  uint64_t refusals_ = 0;
  std::array<std::shared_ptr<Registrar>, kMaxDevices> devices_;
};

}  // namespace rdmapool::detail
