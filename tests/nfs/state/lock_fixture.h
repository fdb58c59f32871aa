// A file that can be locked through a table, and as a process on the server would.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "nfs/state/lock_table.h"

namespace testing_locks {

class ScratchFile {
 public:
  ScratchFile() : fd_(memfd_create("locks", MFD_CLOEXEC)) {}

  // A new open file description.
  io::Fd open(int access = O_RDWR) const {
    const std::string path = "/proc/self/fd/" + std::to_string(fd_.get());
    return io::Fd(::open(path.c_str(), access | O_CLOEXEC));
  }

  nfs::fs::Handle handle() const {
    const int number = fd_.get();
    return nfs::fs::Handle(std::as_bytes(std::span(&number, 1)));
  }

 private:
  io::Fd fd_;
};

// `type` is F_RDLCK, F_WRLCK or F_UNLCK.
inline bool lock_locally(const io::Fd& fd, short type, off_t start = 0, off_t length = 0) {
  struct flock lock{.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
  return fcntl(fd.get(), F_OFD_SETLK, &lock) == 0;
}

}  // namespace testing_locks
