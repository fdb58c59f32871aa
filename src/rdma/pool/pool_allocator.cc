// The pool's life, and allocating and freeing with the memory that it has.
#include "rdma/pool/pool_allocator.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "rdma/pool/errors.h"
#include "rdma/pool/poison.h"
#include "rdma/pool/regions/address_map.h"

namespace rdmapool::detail {
namespace {

// More than any machine maps, and small enough that no sum or small multiple of sizes overflows.
constexpr size_t kLargestRequestBytes = SIZE_MAX / 64;

}  // namespace

void hand_over(Block block, size_t bytes, const AllocateOptions& options) noexcept {
  unpoison(block.data, bytes);
  if (options.zeroed) std::memset(block.data, 0, bytes);
}

// Often the thread's current cache was merely another partition's.
void release_slowly(Block block) noexcept {
  const Region& region = region_of(block);
  const void* const key = region.partition.load(std::memory_order_relaxed);
  if (ThreadCache* cache = this_thread::find_cache(*region.owner)) {
    const bool kept = cache->enter(key) && cache->bins[block.origin.size_class()].push(block);
    cache->leave();
    if (kept) return;
  }
  region.core->release(block);
}

PoolCore::Locked::~Locked() {
  core_.settle(*this);
  std::shared_ptr<PoolCore> last_owner;
  if (core_.closed_ && core_.regions_.lent_fragments() == 0 && !core_.devices_are_busy_) {
    last_owner = std::move(core_.self_);
  }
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

PoolCore::~PoolCore() {
  pthread_cond_destroy(&devices_are_free_);
  pthread_mutex_destroy(&mutex_);
}

void PoolCore::close() noexcept {
  if (is_inherited()) return;
  Locked locked(*this);
  locked.wait_for_devices();
  closed_ = true;
  cap_bytes_ = 0;
  caches_.abandon();
  while (PartitionState* state = longest_waiting(partitions_with_waiters_)) {
    Waiter& waiter = state->waiters.front();
    dequeue(*state, waiter);
    answer(locked, waiter, Error::fixed(ECANCELED, "the pool was destroyed during the wait"));
  }
}

bool PoolCore::in_use() noexcept {
  if (is_inherited()) return false;
  const Locked locked(*this);
  return partitions_with_waiters_ != 0 || regions_.lent_fragments() != caches_.contents().fragments;
}

Result<PoolCore::WantedBlock> PoolCore::check(size_t bytes,
                                              const AllocateOptions& options) const noexcept {
  if (is_inherited()) return pool_is_inherited();
  PartitionState* state = partition(options.partition);
  if (state == nullptr) return no_such_partition();
  if (bytes == 0) return Error::fixed(EINVAL, "a buffer cannot have 0 bytes; ask for at least 1");
  if ((options.alignment & (options.alignment - 1)) != 0) {
    return Error::fixed(EINVAL, "the alignment is not a power of two; give one, or 0 for default");
  }
  if (bytes > kLargestRequestBytes || options.alignment > kLargestRequestBytes) {
    return larger_than_pool();
  }
  if (options.zeroed && state->has_dma_buf.load(std::memory_order_relaxed)) {
    return cannot_zero_dma_buf();
  }
  Shape shape = caches_.classes().tightest_shape(bytes);
  shape.alignment = std::max(shape.alignment, options.alignment);
  return WantedBlock{state, shape, caches_.classes().find(bytes, options.alignment),
                     options.zeroed};
}

Block PoolCore::take_from_cache(const WantedBlock& wanted) noexcept {
  if (wanted.size_class == 0) return {};
  const Block block = caches_.pop(*wanted.partition, wanted.size_class);
  const bool is_anchor = block.origin && block.origin.size_class() == 0;
  if (is_anchor && !IdleWatch::try_add_anchor(region_of(block))) {
    const Locked locked(*this);
    regions_.watch().add_anchor(region_of(block));
  }
  return block;
}

Result<Block> PoolCore::allocate(size_t bytes, const AllocateOptions& options) noexcept {
  const auto wanted = check(bytes, options);
  if (!wanted) return wanted.error();
  Block block = take_from_cache(*wanted);
  if (!block.origin) {
    Locked locked(*this);
    const auto outcome = obtain_in_turn(locked, *wanted);
    if (!outcome || !outcome->origin) {
      ++failed_allocations_;
      if (!outcome) return outcome.error();
      return is_at_own_cap(*wanted) ? partition_is_full() : pool_is_full();
    }
    block = anchored(*outcome);
  }
  hand_over(block, bytes, options);
  return block;
}

// While anyone waits in a partition, its caches are closed, so a newcomer can only come this way.
Result<Block> PoolCore::obtain_in_turn(Locked& locked, WantedBlock wanted) noexcept {
  PartitionState& partition = *wanted.partition;
  if (caches_.should_spare(partition, wanted.size_class, wanted.shape.bytes)) wanted.size_class = 0;
  Block block;
  bool must_queue = false;
  for (;; locked.wait_for_devices()) {
    if (!partition.heap) return no_such_partition();
    if (wanted.zeroed && partition.has_dma_buf) return cannot_zero_dma_buf();
    must_queue = !partition.waiters.empty() || must_give_way(wanted);
    if (!must_queue) block = find_free(rounded(wanted));
    // The region that another thread is adding may serve this request, or those ahead of it.
    if (block.origin || !devices_are_busy_) break;
  }
  if (must_queue) {
    if (const auto fits = check_can_ever_fit(wanted); !fits) return fits.error();
    return Block{};
  }
  if (!block.origin) {
    auto grown = obtain_by_growing(locked, wanted, !claim_);
    if (!grown || !grown->origin) return grown;
    block = *grown;
  }
  if (ThreadCache* cache = block.origin.size_class() != 0 ? own_cache(partition) : nullptr) {
    caches_.refill(*cache, wanted.size_class, cache_bytes_each());
  }
  return block;
}

// There is no point in rounding up what no cache could keep.
PoolCore::WantedBlock PoolCore::rounded(const WantedBlock& wanted) const noexcept {
  const SizeClasses& classes = caches_.classes();
  if (wanted.size_class == 0 || classes.bytes(wanted.size_class) > cache_bytes_each()) {
    return {wanted.partition, wanted.shape, 0};
  }
  return {wanted.partition, classes.shape(wanted.size_class), wanted.size_class};
}

Block PoolCore::find_free(const WantedBlock& wanted) noexcept {
  Block block = caches_.take_from_depot(*wanted.partition, wanted.size_class);
  if (!block.origin) block = regions_.lend(*wanted.partition, wanted.shape, wanted.size_class);
  return block.origin ? block : reclaim_from_caches(wanted);
}

// Cached memory is used before more is registered, so that caches add little to the pool's peak.
Block PoolCore::reclaim_from_caches(const WantedBlock& wanted) noexcept {
  PartitionState& partition = *wanted.partition;
  const auto lend = [&] { return regions_.lend(partition, wanted.shape, wanted.size_class); };
  for (size_t flushed = kSizeClasses - 1; flushed > 0; --flushed) {
    if (!caches_.flush_own(partition, flushed)) continue;
    if (const Block block = lend(); block.origin) return block;
  }
  // Other threads are interrupted only for a fair part of the partition.
  constexpr size_t kShareWorthDraining = 2;
  const size_t worth_bytes = partition.tally.registered_bytes / kShareWorthDraining;
  if (caches_.contents(&partition).bytes < std::max(worth_bytes, wanted.shape.bytes)) return {};
  caches_.drain(&partition);
  return lend();
}

// Every block that the program gets under the lock passes here.
Block PoolCore::anchored(Block block) noexcept {
  // In a region with few buffers, anchors would be too large a share of the frees.
  constexpr size_t kFewestBuffers = 4 * IdleWatch::kAnchorsInRegion;
  Region& region = region_of(block);
  if (claim_ && claim_->partition != region.owner) ++claim_->overtaken;
  if (!wants_anchors_.load(std::memory_order_relaxed) || block.origin.size_class() == 0 ||
      region.keep != Keep::kNo || region.lent_fragments < kFewestBuffers ||
      !IdleWatch::lacks_anchors(region)) {
    return block;
  }
  regions_.watch().add_anchor(region);
  return {block.data, Origin(&region, 0)};
}

size_t PoolCore::cache_bytes_each() const noexcept {
  constexpr size_t kCachesInCap = 8;
  return std::min(settings_.thread_cache, cap_bytes_ / kCachesInCap);
}

ThreadCache* PoolCore::own_cache(PartitionState& partition) noexcept {
  const bool is_over_cap = regions_.tally().capped_bytes() > cap_bytes_ ||
                           partition.tally.capped_bytes() > partition.limits.max_size;
  if (closed_ || claim_ || !partition.waiters.empty() || is_over_cap) return nullptr;
  return caches_.open_own(partition, weak_self_);
}

[[gnu::noinline]] void PoolCore::release(Block block) noexcept {
  if (is_inherited()) return;
  if (poisoning()) poison(block.data, AddressMap::fragment_of(block)->bytes);
  if (block.origin.size_class() == 0) {
    Region& region = region_of(block);
    const uint8_t size_class = AddressMap::fragment_of(block)->size_class;
    if (size_class == 0 || !IdleWatch::try_remove_anchor(region)) return release_with_lock(block);
    block.origin = Origin(&region, size_class);
    if (wants_anchors_.load(std::memory_order_relaxed) && IdleWatch::lacks_anchors(region) &&
        caches_.push_as_anchor(block)) {
      return;
    }
  }
  if (!caches_.push(block)) release_with_lock(block);
}

void PoolCore::release_with_lock(Block block) noexcept {
  const Locked locked(*this);
  Region& region = region_of(block);
  const bool was_anchor = block.origin.size_class() == 0;
  if (was_anchor) {
    const uint8_t size_class = AddressMap::fragment_of(block)->size_class;
    if (size_class == 0) return regions_.take_back(block);
    regions_.watch().remove_anchor(region);
    block.origin = Origin(&region, size_class);
  }
  ThreadCache* cache = own_cache(*region.owner);
  if (cache == nullptr || !open_to_caching(region)) return regions_.take_back(block);
  if (was_anchor && wants_anchors_ && caches_.push_as_anchor(block)) return;
  caches_.keep(*cache, block, cache_bytes_each());
}

void PoolCore::retire(ThreadCache& cache) noexcept {
  if (is_inherited()) return;
  const Locked locked(*this);
  if (!closed_) caches_.remove(cache);
}

}  // namespace rdmapool::detail
