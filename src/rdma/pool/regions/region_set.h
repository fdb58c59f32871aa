// The account of a pool's regions: each is in its partition's heap, and is busy, idle, kept or
// leaving. Decides nothing about when to grow or shrink.
//
// Threads: under the pool's lock.
#pragma once

#include <rdmapool/stats.h>

#include <list>
#include <vector>

#include "rdma/pool/regions/idle_watch.h"
#include "rdma/pool/regions/partition.h"
#include "rdma/pool/strategies/fragment_store.h"
#include "rdma/pool/strategies/heap.h"

namespace rdmapool::detail {

inline bool is_idle(const Region& region) noexcept { return region.lent_fragments == 0; }

// Whether it may be released to make room.
inline bool is_spare(const Region& region) noexcept {
  return is_idle(region) && (region.keep == Keep::kNo || region.keep == Keep::kPreallocated);
}

class RegionSet {
 public:
  explicit RegionSet(FragmentStore& store) noexcept : store_(store) {}
  RegionSet(const RegionSet&) = delete;
  RegionSet& operator=(const RegionSet&) = delete;

  // Takes the one region of `fresh`. False, and it leaves at once, if there is no memory.
  bool add(std::list<Region>& fresh) noexcept;
  // Takes an idle region out of the account. It has yet to be deregistered: see take_leaving.
  void release(Region& idle_region) noexcept;
  // Releases the idle regions that `chosen` accepts: longest idle first, and then kept ones, newest
  // and so smallest first.
  template <class Predicate>
  void release_idle(Predicate chosen) noexcept {
    for (std::list<Region>* list : {&idle_, &kept_}) {
      for (auto next = list->begin(); next != list->end();) {
        Region& region = *next++;
        if (is_idle(region) && chosen(region)) release(region);
      }
    }
  }
  // Lowers the partition's kept memory of this kind towards `bytes`. An idle region goes even if
  // that leaves less. A busy one becomes ordinary, but only if enough is left.
  void keep_at_most(const PartitionState& partition, Keep keep, size_t bytes) noexcept;

  bool has_leaving() const noexcept { return !leaving_.empty(); }
  std::list<Region> take_leaving() noexcept { return std::exchange(leaving_, {}); }

  // Empty if the partition needs another region.
  Block lend(PartitionState& partition, Shape shape, uint8_t size_class,
             Search search = Search::kQuick) noexcept;
  // Like lend, but only from a region that is open to caching.
  Block lend_to_cache(PartitionState& partition, Shape shape, uint8_t size_class) noexcept;
  void take_back(Block block) noexcept;

  IdleWatch& watch() noexcept { return watch_; }
  const IdleWatch& watch() const noexcept { return watch_; }
  // The caches must be drained next.
  void close_unwatched() noexcept;

  // Those that are not kept, longest idle first.
  std::list<Region>& idle() noexcept { return idle_; }
  const std::list<Region>& kept() const noexcept { return kept_; }
  const RegionTally& tally() const noexcept { return tally_; }
  size_t lent_fragments() const noexcept { return lent_fragments_; }
  bool has_lent(const PartitionState& partition) const noexcept;

  // Counts what is in threads' caches as in use.
  PoolStats stats() const noexcept;
  std::vector<RegionInfo> describe() const;

 private:
  enum class Sign : int8_t { kPlus = 1, kMinus = -1 };

  std::list<Region>& list_of(const Region& region) noexcept;
  void count(const Region& region, Sign sign) noexcept;
  void count_idle(const Region& region, Sign sign) noexcept;
  Block note_lent(Fragment* fragment, uint8_t size_class) noexcept;
  void note_idle(Region& region) noexcept;

  FragmentStore& store_;
  size_t lent_fragments_ = 0;
  size_t lent_bytes_ = 0;
  size_t unused_bytes_ = 0;
  IdleWatch watch_;
  RegionTally tally_;
  std::list<Region> leaving_;
  std::list<Region> busy_;
  std::list<Region> idle_;
  std::list<Region> kept_;  // Busy or idle.
  size_t peak_registered_bytes_ = 0;
  size_t hugetlb_bytes_ = 0;
  uint64_t registrations_ = 0;
};

}  // namespace rdmapool::detail
