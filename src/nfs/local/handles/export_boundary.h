// Whether a directory is inside an export, which only its chain of parents can tell.
#pragma once

#include <sys/stat.h>

#include <compare>
#include <set>

#include "nfs/fs/types.h"

namespace nfs::local {

// Its answers are never from memory, since any parent may be moved at any time. They are kStale
// for a directory that is outside, and kWouldBlock if a worker's thread would have to climb far.
// Thread-safe.
class ExportBoundary {
 public:
  // `root` must stay open.
  ExportBoundary(int root, const struct statx& status);

  // How many ".." lead to the root. Past kStride it may say fewer, but never kStride or less.
  fs::Result<unsigned> depth_of(int directory) const;
  // Quicker, for one that had `depth`. It may be kStale for having moved within the export.
  fs::Result<void> check(int directory, unsigned depth) const;
  // Whether that takes work for each level.
  bool must_climb(unsigned depth) const { return depth > kStride && !is_whole_mount_; }

  bool is_whole_mount() const { return is_whole_mount_; }

  // The levels that one system call climbs, in some microseconds.
  static constexpr unsigned kStride = 256;

 private:
  struct Position {
    static Position of(const struct statx& status);
    auto operator<=>(const Position&) const = default;

    uint64_t mount_id = 0;
    uint64_t device = 0;
    uint64_t inode = 0;
  };
  struct Ancestor;

  fs::Result<Ancestor> climb(int directory, const Position& from, unsigned levels) const;
  fs::Result<std::set<Position>> root_and_above() const;
  fs::Result<unsigned> depth_in_strides(Ancestor at, unsigned depth) const;

  const int root_fd_;
  const Position root_;
  const bool is_whole_mount_;
};

}  // namespace nfs::local
