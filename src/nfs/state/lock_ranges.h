// Byte ranges that split and merge as POSIX locks do.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace nfs::state {

enum class LockMode : uint8_t { kShared, kExclusive };

// Both ends are in it. By default it is the whole file, however that grows.
struct ByteRange {
  static constexpr uint64_t kEnd = INT64_MAX;

  uint64_t first = 0;
  uint64_t last = kEnd;

  bool is_whole_file() const { return *this == ByteRange(); }
  bool overlaps(const ByteRange& other) const { return first <= other.last && other.first <= last; }
  auto operator<=>(const ByteRange&) const = default;
};

struct LockedRange {
  ByteRange range;
  LockMode mode = LockMode::kShared;
  auto operator<=>(const LockedRange&) const = default;
};

// What one owner holds of one file. No two ranges overlap, and none touches one of its own mode.
class LockRanges {
 public:
  using Map = std::map<uint64_t, LockedRange>;  // By last byte.

  void set(const LockedRange& lock);
  void clear(ByteRange range);

  // The size() that set() would leave, or clear() if there is no `mode`.
  size_t size_after(ByteRange range, std::optional<LockMode> mode) const;
  size_t size() const { return ranges_.size(); }

  const Map& all() const { return ranges_; }
  // The ranges, uncut, that overlap or adjoin `range`: all that a change to it can alter.
  std::vector<LockedRange> touching(ByteRange range) const;
  // The parts that lie inside `range`, in order.
  std::vector<LockedRange> within(ByteRange range) const;
  // The first range, uncut, that would keep another owner from taking `wanted`.
  std::optional<LockedRange> conflict_with(const LockedRange& wanted) const;
  // Whether every byte of `lock` is held in just that mode.
  bool holds(const LockedRange& lock) const;

 private:
  Map ranges_;
};

}  // namespace nfs::state
