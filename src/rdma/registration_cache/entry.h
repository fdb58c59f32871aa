// One registration, and the count of its leases.
#pragma once

#include <infiniband/verbs.h>
#include <rdmapool/access.h>
#include <rdmapool/keys.h>

#include <atomic>
#include <memory>
#include <set>

#include "rdma/registration_cache/interval_tree.h"
#include "rdma/registration_cache/linked_queue.h"
#include "rdma/registration_cache/unmap_monitor.h"
#include "rdma/verbs/fork_witness.h"

namespace rdmapool::cache {

class Core;
struct Entry;

// Whether an entry is open to hits, how many leases it has and how often it has been taken, in
// one word. Whoever finds it both closed and without leases, as exactly one call does, disposes
// of the entry.
//
// Threads: any.
class LeaseCount {
 public:
  // Takes a lease if the entry is open and `suits()`. That may read fields which are being
  // rewritten for the entry's next life; the count of takings has then moved on, and nothing is
  // taken.
  template <class Suits>
  bool try_take(const Suits& suits) noexcept {
    uint64_t word = word_.load(std::memory_order_acquire);
    do {
      if ((word & (kOpen | kTooManyLeases)) != kOpen || !suits()) return false;
    } while (!word_.compare_exchange_weak(word, word + kOneTaking + 1));
    note_wrap(word);
    return true;
  }

  // For the entry's first lease, or a copy of one that is held.
  void add() noexcept { ++word_; }
  // Counts as a taking.
  void open() noexcept { note_wrap(word_.fetch_add(kOneTaking + kOpen)); }

  // These three return true if the caller must dispose of the entry.
  bool drop() noexcept { return (word_.fetch_sub(1) & (kOpen | kLeases)) == 1; }
  bool close() noexcept { return (word_.fetch_and(~kOpen) & (kOpen | kLeases)) == kOpen; }
  bool close_if_idle() noexcept {
    uint64_t word = word_.load();
    return (word & (kOpen | kLeases)) == kOpen && word_.compare_exchange_strong(word, word - kOpen);
  }

  bool is_open() const noexcept { return (word_.load() & kOpen) != 0; }
  uint64_t leases() const noexcept { return word_.load() & kLeases; }
  uint64_t takings() const noexcept {
    return (uint64_t{wraps_.load()} << kTakingsShift) + (word_.load() >> kTakingsShift);
  }

 private:
  static constexpr unsigned kTakingsShift = 32;
  static constexpr uint64_t kOneTaking = uint64_t{1} << kTakingsShift;
  static constexpr uint64_t kOpen = kOneTaking >> 1;
  static constexpr uint64_t kLeases = kOpen - 1;
  static constexpr uint64_t kTooManyLeases = kOpen >> 1;

  void note_wrap(uint64_t before) noexcept {
    if (before + kOneTaking < before) ++wraps_;
  }

  std::atomic<uint64_t> word_ = 0;
  std::atomic<uint32_t> wraps_ = 0;
};

// With the range, which follows it in an Entry, this is all that a hit and a release touch.
struct HitFields {
  [[no_unique_address]] LeaseCount count;
  Access access = Access::kNone;
  std::atomic<uint64_t> last_used = 0;
  Keys keys;
  Core* core = nullptr;
  detail::ForkWitness origin;
  bool single_use = false;  // Allocated for one uncached acquire, and never in a table.
};

inline constexpr size_t kCacheLineBytes = 64;
static_assert(sizeof(HitFields) + sizeof(AddressRange) <= kCacheLineBytes);

struct Deregister {
  void operator()(ibv_mr* mr) const noexcept { ibv_dereg_mr(mr); }
};

// Entries by the time of a past use, which may not be their latest.
using UseOrder = std::set<std::pair<uint64_t, Entry*>>;

// Threads: try_hit() any. The rest is for the holder of the cache's lock, or of the only lease.
struct alignas(kCacheLineBytes) Entry : HitFields, IntervalNode<Entry>, QueueNode<Entry> {
  enum class State : uint8_t {
    kPreparing,  // Its watch is being set up.
    kInTable,    // Invalidation finds it. It opens to hits once it has keys.
    kDetached,   // It goes with its last lease.
  };

  bool try_hit(AddressRange wanted, Access wanted_access) noexcept {
    return count.try_take([&] {
      const AddressRange covered{peek(range.begin), peek(range.end)};
      const Access granted = peek(access);
      return covered.contains(wanted) &&
             (granted == wanted_access || grants_more(granted, wanted_access));
    });
  }

  void describe(AddressRange new_range, Access new_access) noexcept {
    std::atomic_ref(range.begin).store(new_range.begin, std::memory_order_relaxed);
    std::atomic_ref(range.end).store(new_range.end, std::memory_order_relaxed);
    std::atomic_ref(access).store(new_access, std::memory_order_relaxed);
  }

  size_t pinned_bytes() const noexcept { return range.whole_pages().bytes(); }

  State state = State::kDetached;
  UseOrder::iterator place_in_order;
  std::unique_ptr<ibv_mr, Deregister> mr;
  Watch* watch = nullptr;  // The table's. Null for a single-use entry.

 private:
  template <class T>
  static T peek(T& field) noexcept {
    return std::atomic_ref(field).load(std::memory_order_relaxed);
  }

  // The other flags change how a registration behaves, so they must match.
  static bool grants_more(Access granted, Access wanted) noexcept {
    constexpr Access kRights = Access::kLocalWrite | Access::kRemoteWrite | Access::kRemoteRead |
                               Access::kRemoteAtomic | Access::kMemoryWindowBind;
    return includes(granted, wanted) && without(granted, kRights) == without(wanted, kRights) &&
           validate(wanted).ok();
  }
};

}  // namespace rdmapool::cache
