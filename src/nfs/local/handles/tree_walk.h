// Reading all of an export's directories, with pauses.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/fd.h"
#include "nfs/fs/types.h"

namespace nfs::local {

// Depth first, with a few descriptors and a few system calls for each directory, whatever the
// depth. One thread at a time; it blocks.
class TreeWalk {
 public:
  // For all of the process's walks together.
  static constexpr size_t kMaxBytes = size_t{32} << 20;

  // kStale unless the directory may be read.
  using Admit = std::function<fs::Result<void>(int fd)>;
  // Given each entry but the dots. A failure ends the walk.
  using Visit = std::function<fs::Result<void>(uint64_t inode, uint64_t parent, const char* name)>;

  // `root` must stay open.
  TreeWalk(int root, Admit admit) : root_(root), admit_(std::move(admit)) {}
  TreeWalk(const TreeWalk&) = delete;
  ~TreeWalk();

  bool has_ended() const { return has_begun_ && levels_.empty(); }
  // About as many as the entries that it has read.
  size_t steps() const { return steps_; }

  // Reads the next directory. After a failure the walk is of no use. That is kTooLarge if the
  // names of the directories that it has yet to read do not fit.
  fs::Result<void> advance(const Visit& visit);
  // Closes its descriptors. False if the walk should end, since others need its memory.
  bool pause();

  // These three are for a Visit, and concern the directory that is being read.
  unsigned depth() const { return static_cast<unsigned>(levels_.size() - 1); }
  // From the root, in case the directory has left the export meanwhile.
  fs::Result<io::Fd> open_from_root(std::string_view name);
  // Gives `visit` each directory on the way to it.
  void retrace(const std::function<void(uint64_t, uint64_t, const char*)>& visit) const;

 private:
  // A directory on the way. In `names_`, those of its unread directories follow its own.
  struct Level {
    uint64_t inode;
    size_t name_start;
    size_t name_end;
  };

  fs::Result<void> enter(io::Fd directory, size_t name_start, const Visit& visit);
  fs::Result<void> read_entries(int stream, const Visit& visit);
  fs::Result<void> enter_next(const Visit& visit);
  void leave();
  fs::Result<void> charge();

  const int root_;
  const Admit admit_;
  std::vector<Level> levels_;
  std::string names_;  // A stack. Each name ends with a NUL, and the root's is empty.
  io::Fd here_;        // The last level, if it is open.
  bool has_begun_ = false;
  size_t steps_ = 0;
  size_t charged_bytes_ = 0;
};

}  // namespace nfs::local
