#include "rdma/pool/strategies/heap.h"

#include <atomic>
#include <cerrno>

#include "rdma/pool/strategies/buddy_heap.h"
#include "rdma/pool/strategies/direct_heap.h"
#include "rdma/pool/strategies/fit_heap.h"

namespace rdmapool::detail {
namespace {

constinit std::atomic<HeapFactory> jemalloc_factory{nullptr};

}  // namespace

void provide_jemalloc_heap(HeapFactory factory) noexcept { jemalloc_factory = factory; }

Result<void> check_strategy_is_linked(Strategy strategy) {
  if (strategy != Strategy::kJemalloc || jemalloc_factory != nullptr) return {};
  return Error::fixed(ENOTSUP,
                      "strategy jemalloc is in an add-on library that this program does not link; "
                      "link it with `pkg-config --libs rdmapool-jemalloc`, or use fit or buddy");
}

Result<std::unique_ptr<Heap>> make_heap(const PoolSettings& settings, FragmentStore& store) {
  switch (settings.strategy) {
    case Strategy::kFit:
      return std::make_unique<FitHeap>(settings.region_size, store);
    case Strategy::kBuddy:
      return std::make_unique<BuddyHeap>(settings.region_size, store);
    case Strategy::kJemalloc:
      return jemalloc_factory.load()(settings, store);
    case Strategy::kDirect:
      return std::make_unique<DirectHeap>(store);
  }
  return Error::fixed(EINVAL, "the strategy is unknown; use fit, buddy, jemalloc or direct");
}

}  // namespace rdmapool::detail
