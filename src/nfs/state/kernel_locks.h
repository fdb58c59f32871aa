// The real locks that stand for all the clients' locks on one file.
#pragma once

#include <mutex>

#include "io/fd.h"
#include "nfs/state/lock_request.h"

namespace nfs::state {

// The lock that a process of this machine has in the way of `wanted`, if any. Locks of the open
// file description `fd` do not count.
std::optional<LockConflict> local_conflict(int fd, const LockedRange& wanted);

// One open file description holds the union of all owners' ranges, as fcntl(2) locks. Linux keeps
// those apart from flock(2) locks, and clients send flock as a lock on the whole file, so such a
// lock is taken in both ways.
//
// Threads: one at a time. Its calls and its destructor may wait for the file system.
class KernelLocks {
 public:
  enum class Taken { kYes, kHeldLocally, kFailed };

  explicit KernelLocks(io::Fd fd) : fd_(std::move(fd)) {}

  // Whether only `fd` is open for writing, as exclusive locks need.
  bool would_gain_from(const io::Fd& fd) const;
  // Moves `held`, which is all that it has, to `fd`. If that fails, nothing changes.
  void move_to(io::Fd fd, const std::vector<LockedRange>& held);

  // Whatever the outcome, match_flock() must follow.
  Taken take(const LockedRange& lock);
  void release(ByteRange range);
  void match_flock(std::optional<LockMode> mode);

  int fd() const { return fd_.get(); }
  // As io::path_of_descriptor() gives it. Any thread may ask, at any time.
  std::string path() const;

 private:
  bool set_flock(std::optional<LockMode> mode);

  mutable std::mutex replacing_fd_;
  io::Fd fd_;
  std::optional<LockMode> flocked_;
};

}  // namespace nfs::state
