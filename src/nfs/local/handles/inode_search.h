// Finds files by inode number where the kernel will not open handles.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

#include "io/fd.h"
#include "io/time.h"
#include "nfs/fs/types.h"
#include "nfs/local/handles/places.h"
#include "nfs/local/handles/tree_walk.h"

namespace nfs::local {

struct Located {
  io::Fd fd;           // O_PATH.
  unsigned depth = 0;  // Of a directory, as ExportBoundary counts it.
};

// Remembers where files were last seen, and searches the export when that is wrong. Each search
// goes on where the last one stopped, so finding all of the files reads each directory once.
// All of a process's searches together keep at most 128 MiB.
//
// Thread-safe; find() blocks.
class InodeSearch {
 public:
  // kStale unless an O_PATH descriptor is of the right file, or of a directory that may be
  // searched.
  using Test = std::function<fs::Result<void>(int fd)>;

  InodeSearch(int root_fd, uint64_t root_inode, Test is_inside);

  void remember(uint64_t inode, uint64_t parent, std::string_view name);
  // Spares a search for a file that is known to be gone.
  void remember_missing(const fs::Handle& handle) const;

  // kTryLater if it takes a search, and too many calls already wait for one.
  fs::Result<Located> find(const fs::Handle& handle, uint64_t inode, const Test& is_wanted);

 private:
  bool is_missing(const fs::Handle& handle) const;
  fs::Result<Located> revisit(uint64_t inode, const Test& is_wanted);
  fs::Result<Located> search_in_turn(const fs::Handle& handle, uint64_t inode,
                                     const Test& is_wanted);
  fs::Result<Located> search_from_root(uint64_t inode, const Test& is_wanted);
  fs::Result<Located> walk_on(uint64_t inode, const Test& is_wanted);
  fs::Result<Located> try_entry(const char* name, const Test& is_wanted);

  const int root_fd_;
  const uint64_t root_inode_;
  const Test is_inside_;
  const uint64_t serial_;  // No other search has had it.
  Places places_;
  std::atomic<unsigned> searchers_ = 0;

  std::mutex search_mutex_;  // One search at a time: it usually finds what the next one wants.
  std::optional<TreeWalk> walk_;
  // A search has read the whole export, and until then what it did not see counts as gone.
  io::Clock::time_point census_holds_until_;
};

}  // namespace nfs::local
