// How one file is open, and what its openers deny to others (RFC 8881, 9.7).
#pragma once

#include <atomic>

#include "nfs/fs/open_file.h"

namespace nfs::state {

// NFSv4's opens and NLM's shares exclude each other. An NFSv3 READ or WRITE counts as an open that
// denies nothing, for as long as it runs, but not against a share, whose holder sends those too.
// It takes no lock, since each of them passes here. Thread-safe.
class ShareReservations {
 public:
  struct Modes {
    fs::DataAccess access{};
    fs::DataAccess deny{};
  };

  // These two give kShareDenied for a conflict, and kTryLater beyond 32,768 of one kind.
  fs::Result<void> add(Modes modes, fs::OpenFor purpose) {
    if (is_held_open(purpose)) {
      if (auto added = held_open_.replace({}, modes); !added) return added;
    }
    if (!is_for_data(purpose)) return {};
    auto added = moving_data_.replace({}, modes);
    if (!added && is_held_open(purpose)) held_open_.remove(modes);
    return added;
  }
  // What the share had is not in its own way.
  fs::Result<void> change_share(Modes from, Modes to) { return held_open_.replace(from, to); }

  void remove(Modes modes, fs::OpenFor purpose) {
    if (is_for_data(purpose)) moving_data_.remove(modes);
    if (is_held_open(purpose)) held_open_.remove(modes);
  }

 private:
  // Four counts of 16 bits: those who read, write, deny reading and deny writing.
  class Counts {
   public:
    fs::Result<void> replace(Modes from, Modes to) {
      const uint64_t in_the_way = counts_of({to.deny, to.access}) * kCountMask;
      const uint64_t added = counts_of(to);
      uint64_t counts = counts_.load();
      uint64_t others = 0;
      do {
        others = counts - counts_of(from);
        if ((others & in_the_way) != 0) return fs::Failure::kShareDenied;
        if ((others & added * kFullCount) != 0) return fs::Failure::kTryLater;
      } while (!counts_.compare_exchange_weak(counts, others + added));
      return {};
    }

    void remove(Modes modes) { counts_ -= counts_of(modes); }

   private:
    static constexpr uint64_t kCountMask = 0xffff;
    static constexpr uint64_t kFullCount = 0x8000;

    static constexpr uint64_t counts_of(Modes modes) {
      return read_and_write_counts(modes.access) | read_and_write_counts(modes.deny) << 32;
    }
    static constexpr uint64_t read_and_write_counts(fs::DataAccess access) {
      return uint64_t{includes(access, fs::DataAccess::kRead)} |
             uint64_t{includes(access, fs::DataAccess::kWrite)} << 16;
    }

    std::atomic<uint64_t> counts_ = 0;
  };

  static constexpr bool is_held_open(fs::OpenFor purpose) {
    return purpose == fs::OpenFor::kClient || purpose == fs::OpenFor::kShare;
  }

  Counts held_open_;
  Counts moving_data_;
};

}  // namespace nfs::state
