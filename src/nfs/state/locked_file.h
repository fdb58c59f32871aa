// The clients' locks on one file, by owner and by range.
#pragma once

#include "nfs/state/lock_request.h"
#include "nfs/state/range_index.h"

namespace nfs::state {

// It only keeps the books: see KernelLocks.
class LockedFile {
 public:
  struct Holding {
    LockRanges ranges;
    std::optional<LockMode> whole_file;  // If `ranges` is one lock that was asked for as such.
    uint32_t boot = kUnknownBoot;
  };

  // There must be no conflict().
  void set(const LockOwner& owner, const LockedRange& lock, uint32_t boot);
  // Gives ranges that nobody holds now, which take in every byte that has come free.
  std::vector<ByteRange> clear(const LockOwner& owner, ByteRange range);

  std::optional<LockConflict> conflict(const LockOwner& owner, const LockedRange& wanted) const;
  // Calls `accepts(holder, lock)` for each lock in the way of `wanted` until it gives true. The
  // locks of `asker`, if there is one, do not count.
  template <class Predicate>
  bool any_in_the_way(const LockOwner* asker, const LockedRange& wanted,
                      const Predicate& accepts) const {
    const auto own = asker != nullptr ? holdings_.find(*asker) : holdings_.end();
    const LockOwner* ignored = own != holdings_.end() ? &own->first : nullptr;
    const auto any_in = [&](LockMode mode) {
      return index_of(mode).any_of(wanted.range, ignored,
                                   [&](ByteRange range, const LockOwner* holder) {
                                     return accepts(*holder, LockedRange{range, mode});
                                   });
    };
    return any_in(LockMode::kExclusive) ||
           (wanted.mode == LockMode::kExclusive && any_in(LockMode::kShared));
  }

  const LockRanges& ranges_of(const LockOwner& owner) const;
  const std::map<LockOwner, Holding>& holdings() const { return holdings_; }
  std::vector<LockedRange> all_locks() const;
  // Among the locks that were asked for on the whole file.
  std::optional<LockMode> strongest_whole_file() const;

 private:
  using Index = RangeIndex<const LockOwner*>;  // They point at the keys of holdings_.
  using Entry = std::pair<const LockOwner, Holding>;

  const Index& index_of(LockMode mode) const { return by_mode_[static_cast<size_t>(mode)]; }
  void unindex(const Entry& entry, ByteRange around);
  void reindex(const Entry& entry, ByteRange around);
  std::vector<ByteRange> gaps_over(const std::vector<LockedRange>& parts) const;

  std::map<LockOwner, Holding> holdings_;
  std::array<Index, 2> by_mode_;
  std::array<size_t, 2> whole_file_counts_{};  // By mode.
};

}  // namespace nfs::state
