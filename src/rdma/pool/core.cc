#include "rdma/pool/core.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "rdma/pool/errors.h"
#include "rdma/pool/poison.h"

namespace rdmapool::detail {
namespace {

// More than any machine maps, and small enough that no sum of sizes overflows.
constexpr size_t kLargestRequestBytes = SIZE_MAX / 8;

}  // namespace

void hand_over(Fragment* fragment, size_t bytes, const AllocateOptions& options,
               Holder holder) noexcept {
  unpoison(fragment->data, bytes);
  if (options.zeroed) std::memset(fragment->data, 0, bytes);
  fragment->holder.store(holder, std::memory_order_relaxed);
}

void release_slowly(Fragment* fragment) noexcept {
  fragment->region->partition->core->release(fragment);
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
  const Locked locked(*this);
  closed_ = true;
  cap_bytes_ = 0;
  caches_.abandon();
  while (!waiters_.empty()) {
    answer(waiters_.pop(), Error::fixed(ECANCELED, "the pool was destroyed during the wait"));
  }
}

bool PoolCore::in_use() noexcept {
  const Locked locked(*this);
  return !waiters_.empty() || regions_.lent_fragments() != caches_.contents().fragments;
}

PartitionState* PoolCore::partition(Partition id) const noexcept {
  const auto index = static_cast<size_t>(id);
  return index < kMaxPartitions ? partitions_[index].load(std::memory_order_acquire) : nullptr;
}

Result<PoolCore::Request> PoolCore::check(size_t bytes,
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
  return Request{state, shape, caches_.classes().find(bytes, options.alignment)};
}

Fragment* PoolCore::take_from_own_cache(const Request& request) noexcept {
  ThreadCache* cache = this_thread::find_cache(*request.partition);
  return cache != nullptr ? caches_.pop(*cache, *request.partition, request.size_class) : nullptr;
}

Result<Fragment*> PoolCore::allocate(size_t bytes, const AllocateOptions& options,
                                     Holder holder) noexcept {
  const auto request = check(bytes, options);
  if (!request) return request.error();
  Fragment* fragment = take_from_own_cache(*request);
  if (fragment == nullptr) {
    const Locked locked(*this);
    const auto outcome = obtain_in_turn(*request);
    if (!outcome || *outcome == nullptr) {
      ++failed_allocations_;
      return outcome ? pool_is_full() : outcome.error();
    }
    fragment = *outcome;
  }
  hand_over(fragment, bytes, options, holder);
  return fragment;
}

// While anyone waits, every cache is closed, so a newcomer can only come this way.
Result<Fragment*> PoolCore::obtain_in_turn(const Request& request) noexcept {
  if (!waiters_.empty()) {
    if (request.partition->heap->plan(request.tightest, 0).bytes > cap_bytes_) {
      return larger_than_pool();
    }
    return nullptr;
  }
  auto outcome = obtain(request);
  if (outcome && *outcome != nullptr && (*outcome)->size_class != 0) {
    if (ThreadCache* cache = own_cache(*request.partition)) {
      caches_.refill(*cache, (*outcome)->size_class, cache_allowance());
    }
  }
  return outcome;
}

Result<Fragment*> PoolCore::obtain(const Request& request) noexcept {
  PartitionState& partition = *request.partition;
  // There is no point in rounding up what no cache could keep.
  const bool cacheable = request.size_class != 0 &&
                         caches_.classes().bytes(request.size_class) <= cache_bytes_each();
  const uint8_t size_class = cacheable ? request.size_class : 0;
  const Shape shape = cacheable ? caches_.classes().shape(size_class) : request.tightest;

  if (Fragment* fragment = regions_.lend(partition, shape, size_class)) return fragment;
  if (Fragment* fragment = reclaim_from_caches(partition, shape, size_class)) return fragment;

  // A reservation beyond max_unused would be released as soon as it fell idle.
  const size_t spare_bytes = std::max(settings_.max_unused, kHugePageBytes);
  auto grown = grow_for(partition, shape, size_class, spare_bytes);
  if (grown && *grown != nullptr) return grown;
  if (!grown && grown.error().code() != ENOMEM) return grown;

  caches_.drain();
  if (Fragment* fragment = regions_.lend(partition, request.tightest, 0, Search::kExhaustive)) {
    return fragment;
  }
  if (partition.heap->plan(request.tightest, 0).bytes > cap_bytes_) return larger_than_pool();
  if (!grown) regions_.release_all_idle();
  return grow_for(partition, request.tightest, 0, 0);
}

// Cached memory is used before more is registered, so that caches add little to the pool's peak.
Fragment* PoolCore::reclaim_from_caches(PartitionState& partition, Shape shape,
                                        uint8_t size_class) noexcept {
  if (ThreadCache* own = this_thread::find_cache(partition)) {
    for (size_t flushed = kSizeClasses - 1; flushed > 0; --flushed) {
      if (!caches_.flush(*own, flushed)) continue;
      if (Fragment* fragment = regions_.lend(partition, shape, size_class)) return fragment;
    }
  }
  // Other threads are interrupted only for a fair part of the pool.
  constexpr size_t kShareWorthDraining = 4;
  const size_t worth_bytes = regions_.registered_bytes() / kShareWorthDraining;
  if (caches_.contents(&partition).bytes < std::max(worth_bytes, shape.bytes)) return nullptr;
  caches_.drain();
  return regions_.lend(partition, shape, size_class);
}

Result<Fragment*> PoolCore::grow_for(PartitionState& partition, Shape shape, uint8_t size_class,
                                     size_t spare_bytes) noexcept {
  if (!make_room(partition.heap->plan(shape, 0).bytes)) return nullptr;
  const RegionPlan plan = partition.heap->plan(shape, std::min(room_bytes(), spare_bytes));
  if (const auto grown = regions_.grow(partition, plan, settings_); !grown) return grown.error();
  Fragment* fragment = regions_.lend(partition, shape, size_class, Search::kExhaustive);
  if (fragment == nullptr) return no_bookkeeping_memory();
  return fragment;
}

ThreadCache* PoolCore::own_cache(PartitionState& partition) noexcept {
  if (closed_ || !waiters_.empty() || regions_.registered_bytes() > cap_bytes_) return nullptr;
  return caches_.open_own(partition, weak_self_);
}

void PoolCore::release(Fragment* fragment) noexcept {
  poison(fragment->data, fragment->bytes);
  PartitionState& partition = *fragment->region->partition;
  ThreadCache* cache = this_thread::find_cache(partition);
  if (cache != nullptr && caches_.push(*cache, fragment)) return;

  const Locked locked(*this);
  cache = fragment->size_class != 0 ? own_cache(partition) : nullptr;
  if (cache == nullptr || !caches_.keep(*cache, fragment, cache_allowance())) {
    regions_.take_back(fragment);
  }
}

void PoolCore::retire(ThreadCache& cache) noexcept {
  const Locked locked(*this);
  if (!closed_) caches_.remove(cache);
}

void PoolCore::wait(Waiter& waiter, size_t bytes, const AllocateOptions& options) noexcept {
  const auto request = check(bytes, options);
  Fragment* cached = request ? take_from_own_cache(*request) : nullptr;
  Waiter::Place& place = waiter.place_in_pool_;
  place.bytes = bytes;
  place.options = options;
  if (cached != nullptr) {
    place.granted = cached;
    WaitQueue ready;
    ready.push(waiter);
    return ready.deliver_all();
  }

  const Locked locked(*this);
  if (!request) return answer(waiter, request.error());
  const auto outcome = obtain_in_turn(*request);
  if (!outcome || *outcome != nullptr) return answer(waiter, outcome);
  place.queued = true;
  waiters_.push(waiter);
  ++waits_;
}

bool PoolCore::cancel(Waiter& waiter) noexcept {
  const Locked locked(*this);
  if (!std::exchange(waiter.place_in_pool_.queued, false)) return false;
  waiters_.erase(waiter);
  return true;
}

void PoolCore::serve_waiters() noexcept {
  while (!waiters_.empty()) {
    const Waiter::Place& place = waiters_.front().place_in_pool_;
    const auto outcome = obtain(*check(place.bytes, place.options));
    if (outcome && *outcome == nullptr) return;
    answer(waiters_.pop(), outcome);
  }
}

void PoolCore::answer(Waiter& waiter, const Result<Fragment*>& outcome) noexcept {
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
