// Waiting at a cap. Each partition has a queue. Room for a new region goes to whoever has waited
// longest, but a partition's own free memory serves it whoever waits elsewhere: see must_give_way.
#include <bit>
#include <cerrno>

#include "rdma/pool/pool_allocator.h"

namespace rdmapool::detail {
namespace {

uint64_t bit_of(const PartitionState& partition) noexcept {
  return uint64_t{1} << static_cast<size_t>(partition.id);
}

}  // namespace

void PoolCore::wait(Waiter& waiter, size_t bytes, const AllocateOptions& options) noexcept {
  const auto wanted = check(bytes, options);
  const Block cached = wanted ? take_from_cache(*wanted) : Block{};
  Waiter::Place& place = waiter.place_in_pool_;
  place.bytes = bytes;
  place.options = options;
  if (cached.origin || is_inherited()) {
    place.granted = cached;
    if (!wanted) place.refusal = wanted.error();
    WaitQueue ready;
    ready.push(waiter);
    return ready.deliver_all();
  }

  Locked locked(*this);
  if (!wanted) return answer(locked, waiter, wanted.error());
  const auto outcome = obtain_in_turn(locked, *wanted);
  if (!outcome || outcome->origin) return answer(locked, waiter, outcome);
  place.queued = true;
  place.ticket = static_cast<uint32_t>(++waits_);
  wanted->partition->waiters.push(waiter);
  partitions_with_waiters_ |= bit_of(*wanted->partition);
}

bool PoolCore::cancel(Waiter& waiter) noexcept {
  if (is_inherited()) return std::exchange(waiter.place_in_pool_.queued, false);
  const Locked locked(*this);
  if (!waiter.place_in_pool_.queued) return false;
  dequeue(*partition(waiter.place_in_pool_.options.partition), waiter);
  return true;
}

void PoolCore::dequeue(PartitionState& partition, Waiter& waiter) noexcept {
  waiter.place_in_pool_.queued = false;
  partition.waiters.erase(waiter);
  if (partition.waiters.empty()) partitions_with_waiters_ &= ~bit_of(partition);
  if (claim_ && claim_->ticket == waiter.place_in_pool_.ticket) claim_.reset();
}

// A partition that reused its memory for ever would never let a region fall idle. So once a waiter
// has been overtaken often, a partition stops beyond its reserve if it holds more than the
// waiter's, or if the waiter's own could never make the room.
bool PoolCore::must_give_way(const WantedBlock& wanted) const noexcept {
  constexpr size_t kMostOvertakings = 256;
  const PartitionState& partition = *wanted.partition;
  if (!claim_ || claim_->overtaken < kMostOvertakings || claim_->partition == &partition ||
      partition.source == RegionSource::kCaller ||
      partition.lent_bytes + wanted.shape.bytes <= partition.tally.reserved_bytes) {
    return false;
  }
  const RegionTally& waiters = claim_->partition->tally;
  const size_t own_bytes = waiters.capped_bytes() - waiters.reserved_bytes - waiters.spare_bytes;
  return partition.tally.capped_bytes() > waiters.capped_bytes() ||
         own_bytes + room_after_releasing(*claim_->partition) < claim_->region_bytes;
}

PartitionState* PoolCore::longest_waiting(uint64_t among) const noexcept {
  PartitionState* longest = nullptr;
  for (; among != 0; among &= among - 1) {
    PartitionState* state = owned_partitions_[std::countr_zero(among)].get();
    if (longest == nullptr || state->waiters.is_ahead_of(longest->waiters)) longest = state;
  }
  return longest;
}

void PoolCore::serve_waiters(Locked& locked) noexcept {
  uint64_t stuck = 0;
  bool claimed = false;
  while (PartitionState* state = longest_waiting(partitions_with_waiters_ & ~stuck)) {
    const Waiter::Place& place = state->waiters.front().place_in_pool_;
    const uint32_t ticket = place.ticket;
    // While the pool grows, the waiter may be served or cancelled, and others may free memory.
    const auto is_still_first = [&] {
      return !state->waiters.empty() && state->waiters.front_ticket() == ticket;
    };
    const auto wanted = check(place.bytes, place.options);
    if (wanted && claimed && must_give_way(*wanted)) {
      stuck |= bit_of(*state);
      continue;
    }
    Result<Block> outcome = wanted ? Result<Block>(find_free(rounded(*wanted))) : wanted.error();
    // Whoever has the devices comes here afterwards.
    if (outcome && !outcome->origin && !devices_are_busy_) {
      outcome = obtain_by_growing(locked, *wanted, !claimed);
    }
    if (outcome && !outcome->origin) {
      stuck |= bit_of(*state);
      if (claimed || is_at_own_cap(*wanted) || !is_still_first()) continue;
      claimed = true;
      if (!claim_ || claim_->ticket != ticket) {
        claim_ = {state, ticket, state->heap->plan(wanted->shape, 0).bytes};
      }
      continue;
    }

    if (is_still_first()) {
      Waiter& waiter = state->waiters.front();
      dequeue(*state, waiter);
      answer(locked, waiter, outcome);
    } else if (outcome) {
      regions_.take_back(*outcome);
    }
    stuck = 0;
    claimed = false;
  }
  if (!claimed) claim_.reset();
}

void PoolCore::answer(Locked& locked, Waiter& waiter, const Result<Block>& outcome) noexcept {
  Waiter::Place& place = waiter.place_in_pool_;
  if (outcome) {
    place.granted = anchored(*outcome);
  } else {
    place.refusal = outcome.error();
    if (outcome.error().code() == ENOMEM) ++failed_allocations_;
  }
  locked.answered.push(waiter);
}

}  // namespace rdmapool::detail
