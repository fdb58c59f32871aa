// How one file is open, and what its openers deny to others (RFC 8881, 9.7).
#pragma once

#include <atomic>

#include "nfs/fs/types.h"

namespace nfs::state {

// An NFSv3 READ or WRITE counts as an open that denies nothing, for as long as it runs. It takes
// no lock, since each of those passes here. Thread-safe.
class ShareReservations {
 public:
  // kShareDenied for a conflict, and kTryLater beyond 32,768 of one kind.
  fs::Result<void> add(fs::DataAccess access, fs::DataAccess deny) {
    const uint64_t in_the_way = counts_of(deny, access) * kCountMask;
    const uint64_t added = counts_of(access, deny);
    uint64_t counts = counts_.load();
    do {
      if ((counts & in_the_way) != 0) return fs::Failure::kShareDenied;
      if ((counts & added * kFullCount) != 0) return fs::Failure::kTryLater;
    } while (!counts_.compare_exchange_weak(counts, counts + added));
    return {};
  }

  void remove(fs::DataAccess access, fs::DataAccess deny) { counts_ -= counts_of(access, deny); }

 private:
  static constexpr uint64_t kCountMask = 0xffff;
  static constexpr uint64_t kFullCount = 0x8000;

  // Four counts of 16 bits: those who read, write, deny reading and deny writing.
  static constexpr uint64_t counts_of(fs::DataAccess access, fs::DataAccess deny) {
    return read_and_write_counts(access) | read_and_write_counts(deny) << 32;
  }
  static constexpr uint64_t read_and_write_counts(fs::DataAccess access) {
    return uint64_t{includes(access, fs::DataAccess::kRead)} |
           uint64_t{includes(access, fs::DataAccess::kWrite)} << 16;
  }

  std::atomic<uint64_t> counts_ = 0;
};

}  // namespace nfs::state
