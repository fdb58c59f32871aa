#include "nfs/state/locked_file.h"

namespace nfs::state {

void LockedFile::set(const LockOwner& owner, const LockedRange& lock, uint32_t boot) {
  Entry& entry = *holdings_.try_emplace(owner).first;
  Holding& holding = entry.second;
  unindex(entry, lock.range);
  holding.ranges.set(lock);
  if (boot != kUnknownBoot) holding.boot = boot;
  if (lock.range.is_whole_file()) holding.whole_file = lock.mode;
  if (holding.whole_file != lock.mode) holding.whole_file.reset();
  reindex(entry, lock.range);
}

std::vector<ByteRange> LockedFile::clear(const LockOwner& owner, ByteRange range) {
  const auto found = holdings_.find(owner);
  if (found == holdings_.end()) return {};
  Holding& holding = found->second;
  const std::vector<LockedRange> parts = holding.ranges.within(range);
  unindex(*found, range);
  holding.ranges.clear(range);
  holding.whole_file.reset();
  reindex(*found, range);
  if (holding.ranges.size() == 0) holdings_.erase(found);
  return gaps_over(parts);
}

void LockedFile::unindex(const Entry& entry, ByteRange around) {
  const auto& [owner, holding] = entry;
  for (const LockedRange& lock : holding.ranges.touching(around)) {
    by_mode_[static_cast<size_t>(lock.mode)].erase(lock.range, &owner);
  }
  if (holding.whole_file) --whole_file_counts_[static_cast<size_t>(*holding.whole_file)];
}

void LockedFile::reindex(const Entry& entry, ByteRange around) {
  const auto& [owner, holding] = entry;
  for (const LockedRange& lock : holding.ranges.touching(around)) {
    by_mode_[static_cast<size_t>(lock.mode)].insert(lock.range, &owner);
  }
  if (holding.whole_file) ++whole_file_counts_[static_cast<size_t>(*holding.whole_file)];
}

// `parts` were one owner's until just now, so only shared locks can cover any of them.
std::vector<ByteRange> LockedFile::gaps_over(const std::vector<LockedRange>& parts) const {
  std::vector<ByteRange> gaps;
  uint64_t next = 0;
  for (const LockedRange& part : parts) {
    next = std::max(next, part.range.first);
    while (next <= part.range.last) {
      std::optional<uint64_t> last = index_of(LockMode::kShared).reach_from(next);
      if (!last) {
        last = std::min({parts.back().range.last, by_mode_[0].last_before_next(next),
                         by_mode_[1].last_before_next(next)});
        gaps.push_back({next, *last});
      }
      next = *last + 1;
    }
  }
  return gaps;
}

std::optional<LockConflict> LockedFile::conflict(const LockOwner& owner,
                                                 const LockedRange& wanted) const {
  std::optional<LockConflict> found;
  any_in_the_way(&owner, wanted, [&](const LockOwner& holder, const LockedRange& lock) {
    found = LockConflict{lock, holder.process, holder};
    return true;
  });
  return found;
}

const LockRanges& LockedFile::ranges_of(const LockOwner& owner) const {
  static const LockRanges none;
  const auto found = holdings_.find(owner);
  return found == holdings_.end() ? none : found->second.ranges;
}

std::vector<LockedRange> LockedFile::all_locks() const {
  std::vector<LockedRange> locks;
  any_in_the_way(nullptr, {{}, LockMode::kExclusive},
                 [&](const LockOwner&, const LockedRange& lock) {
                   locks.push_back(lock);
                   return false;
                 });
  return locks;
}

std::optional<LockMode> LockedFile::strongest_whole_file() const {
  for (const LockMode mode : {LockMode::kExclusive, LockMode::kShared}) {
    if (whole_file_counts_[static_cast<size_t>(mode)] > 0) return mode;
  }
  return std::nullopt;
}

}  // namespace nfs::state
