#include "nfs/state/lock_ranges.h"

#include <algorithm>

namespace nfs::state {
namespace {

// One byte more on each side, to take in the neighbours.
ByteRange widened(ByteRange range) {
  return {range.first - std::min<uint64_t>(range.first, 1), range.last + 1};
}

}  // namespace

void LockRanges::set(const LockedRange& lock) {
  ByteRange merged = lock.range;
  const ByteRange reach = widened(lock.range);
  for (auto at = ranges_.lower_bound(reach.first);
       at != ranges_.end() && at->second.range.overlaps(reach); ++at) {
    if (at->second.mode != lock.mode) continue;
    merged.first = std::min(merged.first, at->second.range.first);
    merged.last = std::max(merged.last, at->second.range.last);
  }
  clear(merged);
  ranges_[merged.last] = {merged, lock.mode};
}

void LockRanges::clear(ByteRange range) {
  auto at = ranges_.lower_bound(range.first);
  while (at != ranges_.end() && at->second.range.overlaps(range)) {
    const LockedRange old = at->second;
    at = ranges_.erase(at);
    if (old.range.first < range.first) {
      ranges_[range.first - 1] = {{old.range.first, range.first - 1}, old.mode};
    }
    if (old.range.last > range.last) {
      ranges_[old.range.last] = {{range.last + 1, old.range.last}, old.mode};
    }
  }
}

size_t LockRanges::size_after(ByteRange range, std::optional<LockMode> mode) const {
  LockRanges affected;
  for (const LockedRange& part : within(widened(range))) affected.set(part);
  const size_t unaffected = size() - affected.size();
  if (mode) {
    affected.set({range, *mode});
  } else {
    affected.clear(range);
  }
  return unaffected + affected.size();
}

std::vector<LockedRange> LockRanges::touching(ByteRange range) const {
  const ByteRange reach = widened(range);
  std::vector<LockedRange> found;
  for (auto at = ranges_.lower_bound(reach.first);
       at != ranges_.end() && at->second.range.overlaps(reach); ++at) {
    found.push_back(at->second);
  }
  return found;
}

std::vector<LockedRange> LockRanges::within(ByteRange range) const {
  std::vector<LockedRange> parts;
  for (auto at = ranges_.lower_bound(range.first);
       at != ranges_.end() && at->second.range.overlaps(range); ++at) {
    const auto& [held, mode] = at->second;
    parts.push_back({{std::max(held.first, range.first), std::min(held.last, range.last)}, mode});
  }
  return parts;
}

std::optional<LockedRange> LockRanges::conflict_with(const LockedRange& wanted) const {
  for (auto at = ranges_.lower_bound(wanted.range.first);
       at != ranges_.end() && at->second.range.overlaps(wanted.range); ++at) {
    if (wanted.mode == LockMode::kExclusive || at->second.mode == LockMode::kExclusive) {
      return at->second;
    }
  }
  return std::nullopt;
}

bool LockRanges::holds(const LockedRange& lock) const {
  const auto at = ranges_.lower_bound(lock.range.last);
  return at != ranges_.end() && at->second.range.first <= lock.range.first &&
         at->second.mode == lock.mode;
}

}  // namespace nfs::state
