#include "rdma/pool/pool_allocator.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "rdma/pool/errors.h"
#include "rdma/pool/poison.h"
#include "rdma/pool/regions/address_map.h"

namespace rdmapool::detail {
namespace {

// More than any machine maps, and small enough that no sum of sizes overflows.
constexpr size_t kLargestRequestBytes = SIZE_MAX / 8;

}  // namespace

void hand_over(Block block, size_t bytes, const AllocateOptions& options) noexcept {
  unpoison(block.data, bytes);
  if (options.zeroed) std::memset(block.data, 0, bytes);
}

void release_slowly(Block block) noexcept {
  block.origin.region()->partition->core->release(block);
}

PoolCore::Locked::Locked(PoolCore& core) noexcept : core_(core) {
  pthread_mutex_lock(&core_.mutex_);
}

PoolCore::Locked::~Locked() {
  core_.serve_waiters();
  core_.enforce_limits();
  WaitQueue answered = std::exchange(core_.answered_, {});
  std::shared_ptr<PoolCore> last_owner;
  if (core_.closed_ && core_.regions_.lent_fragments() == 0) last_owner = std::move(core_.self_);
  pthread_mutex_unlock(&core_.mutex_);
  if (!answered.empty()) answered.deliver_all();
}

PoolCore* PoolCore::create(const PoolSettings& settings) {
  auto core = std::make_shared<PoolCore>(settings);
  core->self_ = core;
  core->weak_self_ = core;
  return core.get();
}

PoolCore::PoolCore(const PoolSettings& settings)
    : caches_(settings, regions_), settings_(settings), limits_(memory_limits()) {
  resolve_cap(0);
}

PoolCore::~PoolCore() { pthread_mutex_destroy(&mutex_); }

void PoolCore::close() noexcept {
  if (origin_.forked()) return;
  const Locked locked(*this);
  closed_ = true;
  cap_bytes_ = 0;
  caches_.abandon();
  while (!waiters_.empty()) {
    answer(waiters_.pop(), Error::fixed(ECANCELED, "the pool was destroyed during the wait"));
  }
}

bool PoolCore::in_use() noexcept {
  if (origin_.forked()) return false;
  const Locked locked(*this);
  return !waiters_.empty() || regions_.lent_fragments() != caches_.contents().fragments;
}

PartitionState* PoolCore::partition(Partition id) const noexcept {
  const auto index = static_cast<size_t>(id);
  return index < kMaxPartitions ? partitions_[index].load(std::memory_order_acquire) : nullptr;
}

Result<PoolCore::WantedBlock> PoolCore::check(size_t bytes,
                                              const AllocateOptions& options) const noexcept {
  PartitionState* state = partition(options.partition);
  if (state == nullptr) {
    return Error::fixed(EINVAL, "the pool has no such partition; use one from its add_partition");
  }
  if (bytes == 0) return Error::fixed(EINVAL, "a buffer cannot have 0 bytes; ask for at least 1");
  if (options.alignment != 0 && !std::has_single_bit(options.alignment)) {
    return Error::fixed(EINVAL, "the alignment is not a power of two; give one, or 0 for default");
  }
  if (bytes > kLargestRequestBytes || options.alignment > kLargestRequestBytes) {
    return larger_than_pool();
  }
  Shape shape = tightest_shape(bytes);
  shape.alignment = std::max(shape.alignment, options.alignment);
  return WantedBlock{state, shape, caches_.classes().find(bytes, options.alignment)};
}

Result<Block> PoolCore::allocate(size_t bytes, const AllocateOptions& options) noexcept {
  const auto wanted = check(bytes, options);
  if (!wanted) return wanted.error();
  Block block = caches_.pop(*wanted->partition, wanted->size_class);
  if (!block.origin) {
    const Locked locked(*this);
    const auto outcome = obtain_in_turn(*wanted);
    if (!outcome || !outcome->origin) {
      ++failed_allocations_;
      return outcome ? pool_is_full() : outcome.error();
    }
    block = *outcome;
  }
  hand_over(block, bytes, options);
  return block;
}

// While anyone waits, every cache is closed, so a newcomer can only come this way.
Result<Block> PoolCore::obtain_in_turn(const WantedBlock& wanted) noexcept {
  if (!waiters_.empty()) {
    if (can_never_fit(wanted)) return larger_than_pool();
    return Block{};
  }
  auto outcome = obtain(wanted);
  if (outcome && outcome->origin.size_class() != 0) {
    if (ThreadCache* cache = own_cache(*wanted.partition)) {
      caches_.refill(*cache, wanted.size_class, cache_allowance());
    }
  }
  return outcome;
}

bool PoolCore::can_never_fit(const WantedBlock& wanted) const noexcept {
  return wanted.partition->heap->plan(wanted.tightest, 0).bytes > cap_bytes_;
}

Result<Block> PoolCore::obtain(const WantedBlock& wanted) noexcept {
  PartitionState& partition = *wanted.partition;
  // There is no point in rounding up what no cache could keep.
  const bool cacheable =
      wanted.size_class != 0 && caches_.classes().bytes(wanted.size_class) <= cache_bytes_each();
  const uint8_t size_class = cacheable ? wanted.size_class : 0;
  const Shape shape = cacheable ? caches_.classes().shape(size_class) : wanted.tightest;

  Block block = caches_.take_from_depot(partition, size_class);
  if (!block.origin) block = regions_.lend(partition, shape, size_class);
  if (!block.origin) block = reclaim_from_caches(partition, shape, size_class);
  if (block.origin) return block;

  // A reservation beyond max_unused would be released as soon as it fell idle.
  const size_t spare_bytes = std::max(settings_.max_unused, kHugePageBytes);
  auto grown = grow_for(partition, shape, size_class, spare_bytes);
  const bool refused = !grown && grown.error().code() == ENOMEM;
  const bool at_cap = grown && !grown->origin;
  return refused || at_cap ? obtain_by_any_means(wanted, refused) : std::move(grown);
}

Result<Block> PoolCore::obtain_by_any_means(const WantedBlock& wanted, bool was_refused) noexcept {
  caches_.drain();
  const Block block = regions_.lend(*wanted.partition, wanted.tightest, 0, Search::kExhaustive);
  if (block.origin) return block;
  if (can_never_fit(wanted)) return larger_than_pool();
  if (was_refused) regions_.release_all_idle();
  return grow_for(*wanted.partition, wanted.tightest, 0, 0);
}

// Cached memory is used before more is registered, so that caches add little to the pool's peak.
Block PoolCore::reclaim_from_caches(PartitionState& partition, Shape shape,
                                    uint8_t size_class) noexcept {
  for (size_t flushed = kSizeClasses - 1; flushed > 0; --flushed) {
    if (!caches_.flush_own(partition, flushed)) continue;
    if (const Block block = regions_.lend(partition, shape, size_class); block.origin) return block;
  }
  // Other threads are interrupted only for a fair part of the pool.
  constexpr size_t kShareWorthDraining = 4;
  const size_t worth_bytes = regions_.registered_bytes() / kShareWorthDraining;
  if (caches_.contents(&partition).bytes >= std::max(worth_bytes, shape.bytes)) caches_.drain();
  return regions_.lend(partition, shape, size_class, Search::kExhaustive);
}

Result<Block> PoolCore::grow_for(PartitionState& partition, Shape shape, uint8_t size_class,
                                 size_t spare_bytes) noexcept {
  if (!make_room(partition.heap->plan(shape, 0).bytes)) return Block{};
  const RegionPlan plan = partition.heap->plan(shape, std::min(room_bytes(), spare_bytes));
  if (const auto grown = regions_.grow(partition, plan, settings_); !grown) return grown.error();
  const Block block = regions_.lend(partition, shape, size_class, Search::kExhaustive);
  if (block.origin) return block;
  // A single-use region that stayed would be carved for the next request, whatever its size.
  regions_.release(regions_.idle().back());
  return no_bookkeeping_memory();
}

ThreadCache* PoolCore::own_cache(PartitionState& partition) noexcept {
  if (closed_ || !waiters_.empty() || regions_.registered_bytes() > cap_bytes_) return nullptr;
  return caches_.open_own(partition, weak_self_);
}

void PoolCore::release(Block block) noexcept {
  if (origin_.forked()) return;
  if (poisoning()) poison(block.data, AddressMap::fragment_of(block)->bytes);
  if (caches_.push(block)) return;

  const Locked locked(*this);
  PartitionState& partition = *block.origin.region()->partition;
  if (ThreadCache* cache = block.origin.size_class() != 0 ? own_cache(partition) : nullptr) {
    caches_.keep(*cache, block, cache_allowance());
  } else {
    regions_.take_back(block);
  }
}

void PoolCore::retire(ThreadCache& cache) noexcept {
  if (origin_.forked()) return;
  const Locked locked(*this);
  if (!closed_) caches_.remove(cache);
}

void PoolCore::wait(Waiter& waiter, size_t bytes, const AllocateOptions& options) noexcept {
  const auto wanted = check(bytes, options);
  const Block cached = wanted ? caches_.pop(*wanted->partition, wanted->size_class) : Block{};
  Waiter::Place& place = waiter.place_in_pool_;
  place.bytes = bytes;
  place.options = options;
  if (cached.origin) {
    place.granted = cached;
    WaitQueue ready;
    ready.push(waiter);
    return ready.deliver_all();
  }

  const Locked locked(*this);
  if (!wanted) return answer(waiter, wanted.error());
  const auto outcome = obtain_in_turn(*wanted);
  if (!outcome || outcome->origin) return answer(waiter, outcome);
  place.queued = true;
  waiters_.push(waiter);
  ++waits_;
}

bool PoolCore::cancel(Waiter& waiter) noexcept {
  if (origin_.forked()) return std::exchange(waiter.place_in_pool_.queued, false);
  const Locked locked(*this);
  if (!std::exchange(waiter.place_in_pool_.queued, false)) return false;
  waiters_.erase(waiter);
  return true;
}

void PoolCore::serve_waiters() noexcept {
  while (!waiters_.empty()) {
    const Waiter::Place& place = waiters_.front().place_in_pool_;
    const auto outcome = obtain(*check(place.bytes, place.options));
    if (outcome && !outcome->origin) return;
    answer(waiters_.pop(), outcome);
  }
}

void PoolCore::answer(Waiter& waiter, const Result<Block>& outcome) noexcept {
  Waiter::Place& place = waiter.place_in_pool_;
  place.queued = false;
  if (outcome) {
    place.granted = *outcome;
  } else {
    place.refusal = outcome.error();
    if (outcome.error().code() == ENOMEM) ++failed_allocations_;
  }
  answered_.push(waiter);
}

}  // namespace rdmapool::detail
