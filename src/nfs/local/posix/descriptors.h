// Opening files by a descriptor, never by a path that a client could bend.
#pragma once

#include <array>

#include "io/fd.h"

namespace nfs::local {

// The path that leads to a descriptor's file, for calls that take no O_PATH descriptor.
class ProcPath {
 public:
  explicit ProcPath(int fd);
  const char* c_str() const { return text_.data(); }

 private:
  std::array<char, 32> text_{};
};

// A new description of the same file, if the thread's credentials allow. Sets errno.
io::Fd reopen(int fd, int flags);
// An O_PATH descriptor for the entry itself, even if it is a symlink. Sets errno: EXDEV at a mount
// point, since what is mounted there may hang. In a sandbox that forbids openat2 it does cross, so
// callers still check where they are.
io::Fd open_entry(int directory, const char* name);

}  // namespace nfs::local
