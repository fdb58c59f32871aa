// Finds files by inode number where the kernel will not open handles.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>

#include "io/fd.h"
#include "io/time.h"
#include "nfs/fs/types.h"

namespace nfs::local {

struct Located {
  io::Fd fd;           // O_PATH.
  unsigned depth = 0;  // Of a directory: how many ".." lead to the export's root.
};

// Remembers where files were last seen, and searches the export when that is wrong. What it
// remembers is only ever a hint. Thread-safe; find() blocks.
class InodeSearch {
 public:
  // Whether an O_PATH descriptor is of the right file, or of a directory that may be searched.
  using Test = std::function<bool(int fd)>;

  InodeSearch(int root_fd, uint64_t root_inode, Test is_inside)
      : root_fd_(root_fd), root_inode_(root_inode), is_inside_(std::move(is_inside)) {}

  void remember(uint64_t inode, uint64_t parent, std::string_view name);
  // Spares a search for a file that is known to be gone.
  void remember_missing(const fs::Handle& handle);

  // kTryLater if it takes a search, and too many calls already wait for one.
  fs::Result<Located> find(const fs::Handle& handle, uint64_t inode, const Test& is_wanted);

 private:
  struct Place {
    uint64_t parent;
    std::string name;
  };
  using Places = std::unordered_map<uint64_t, Place>;
  using Path = std::vector<std::string>;
  class Walk;

  void store(uint64_t inode, Place place);
  void note_in_passing(uint64_t inode, uint64_t parent, std::string_view name);
  std::optional<Path> remembered_path(uint64_t inode);
  bool is_missing(const fs::Handle& handle);
  fs::Result<Located> descend(const Path& path) const;
  fs::Result<Located> revisit(uint64_t inode, const Test& is_wanted);
  fs::Result<Located> search_in_turn(const fs::Handle& handle, uint64_t inode,
                                     const Test& is_wanted);

  const int root_fd_;
  const uint64_t root_inode_;
  const Test is_inside_;
  std::mutex search_mutex_;  // One search at a time: it usually finds what the next one wants.
  std::atomic<unsigned> searchers_ = 0;

  std::mutex mutex_;
  // When `recent_` is full it replaces `older_`, which forgets what was not used meanwhile.
  Places recent_;
  Places older_;
  std::map<fs::Handle, io::Clock::time_point> missing_until_;
};

}  // namespace nfs::local
