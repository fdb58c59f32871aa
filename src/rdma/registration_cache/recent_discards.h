// Pages that madvise may still be about to take away.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>

#include "rdma/registration_cache/address_range.h"

namespace rdmapool::cache {

// The kernel reports madvise before it discards the pages, and says nothing afterwards. A watch
// that began in between would miss the discard. So such pages are held back until every other
// thread has been seen asleep, or else for kGrace.
//
// Threads: one at a time. Nothing here allocates.
class RecentDiscards {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::milliseconds kGrace{250};
  static constexpr size_t kCapacity = 64;

  void add(AddressRange pages, Clock::time_point now) noexcept;
  bool overlaps(AddressRange pages, Clock::time_point now) const noexcept;

  uint64_t count() const noexcept { return count_; }
  // The first `count` discards ever added are known to have finished.
  void finish(uint64_t count) noexcept { finished_ = std::max(finished_, count); }

 private:
  struct Discard {
    AddressRange pages;
    Clock::time_point reported;
    uint64_t ordinal = 0;
  };

  bool in_doubt(const Discard& discard, Clock::time_point now) const noexcept {
    return discard.ordinal > finished_ && now - discard.reported < kGrace;
  }

  std::array<Discard, kCapacity> ring_{};
  uint64_t count_ = 0;
  uint64_t finished_ = 0;
};

// Whether each thread, but the caller and `ignored`, was seen in a state that no thread inside
// madvise can be in. False if /proc does not say. Allocates.
bool other_threads_sleep(pid_t ignored) noexcept;

}  // namespace rdmapool::cache
