// What a strategy is: a way to cut one partition's regions into fragments. The cap, the wait
// queue, trimming, registration and thread caches are the pool's, and the same for all.
//
// Threads: under the pool's lock.
#pragma once

#include <rdmapool/result.h>
#include <rdmapool/settings.h>

#include <memory>

#include "rdma/pool/regions/region.h"
#include "rdma/pool/strategies/fragment_store.h"

namespace rdmapool::detail {

struct Shape {
  size_t bytes;      // A multiple of the granule.
  size_t alignment;  // A power of two, and at least the granule.
};

enum class Search : uint8_t {
  kGaps,        // In bounded time, and only in regions that already serve such sizes.
  kQuick,       // In bounded time.
  kExhaustive,  // Tries every gap that suits the size.
  kAnywhere,    // Also those where a small buffer would hold a large region.
};

// Registering takes time in proportion, and only a whole region can be given back.
inline constexpr size_t kLargestGrowthBytes = size_t{64} << 20;

struct RegionPlan {
  size_t bytes;
  size_t alignment;
  bool single_use = false;
  Keep keep = Keep::kNo;
};

class Heap {
 public:
  virtual ~Heap() = default;

  // Null if it needs another region. The store must have been reserved.
  virtual Fragment* carve(Shape shape, Search search) noexcept = 0;
  virtual void take_back(Fragment* fragment) noexcept = 0;

  // A region from which `shape` can be carved. It is larger than it must be only within
  // `room_bytes`, so with 0 it is the smallest.
  virtual RegionPlan plan(Shape shape, size_t room_bytes) noexcept = 0;
  // The same for memory that is registered ahead of need: as much of `bytes` as one region can be.
  virtual RegionPlan plan_ahead(size_t bytes) noexcept = 0;
  virtual void add(Region& region) noexcept = 0;
  // The region is idle.
  virtual void remove(Region& region) noexcept = 0;

  virtual size_t largest_free_bytes() const noexcept = 0;
};

using HeapFactory = Result<std::unique_ptr<Heap>> (*)(const PoolSettings&, FragmentStore&);

// For the add-on library to call.
void provide_jemalloc_heap(HeapFactory factory) noexcept;

Result<void> check_strategy_is_linked(Strategy strategy);
Result<std::unique_ptr<Heap>> make_heap(const PoolSettings& settings, FragmentStore& store);

}  // namespace rdmapool::detail
