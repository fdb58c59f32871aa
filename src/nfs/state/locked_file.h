// The clients' locks on one file, and the real locks that stand for them.
#pragma once

#include <string>

#include "io/fd.h"
#include "nfs/state/lock_ranges.h"

namespace nfs::state {

// An owner's locks never conflict with each other.
struct LockOwner {
  std::string client;  // What limits count against, and what loses its locks in a reboot.
  std::string name;
  uint32_t process = 0;
  std::string server;  // The address that it calls: a client may number processes anew for each.
  auto operator<=>(const LockOwner&) const = default;
};

// For a request that does not say which life of its client it is from.
inline constexpr uint32_t kUnknownBoot = 0;

struct LockConflict {
  LockedRange lock;
  uint32_t process = 0;
};

// The lock that a process of this machine has in the way of `wanted`, if any. Locks of the open
// file description `fd` do not count.
std::optional<LockConflict> local_conflict(int fd, const LockedRange& wanted);

// One open file description holds the union of all owners' ranges, as fcntl(2) locks. Linux keeps
// those apart from flock(2) locks, and clients send flock as a lock on the whole file, so such a
// lock is taken in both ways.
//
// Threads: one at a time.
class LockedFile {
 public:
  enum class Taken { kYes, kHeldLocally, kFailed };

  struct Holding {
    LockRanges ranges;
    std::optional<LockMode> whole_file;  // If `ranges` is one lock that was asked for as such.
    uint32_t boot = kUnknownBoot;
  };

  explicit LockedFile(io::Fd fd) : fd_(std::move(fd)) {}

  // Moves the locks to `fd` if only that is open for writing, as exclusive locks need.
  void prefer_writable(io::Fd fd);

  // Among the owners here.
  std::optional<LockConflict> conflict(const LockOwner& owner, const LockedRange& wanted) const;
  // There must be no conflict(). Unless it is taken, nothing changes.
  Taken take(const LockOwner& owner, const LockedRange& lock, uint32_t boot);
  void release(const LockOwner& owner, ByteRange range);

  const LockRanges& ranges_of(const LockOwner& owner) const;
  const std::map<LockOwner, Holding>& holdings() const { return holdings_; }
  int fd() const { return fd_.get(); }

 private:
  Taken take_for_real(const LockedRange& lock);
  bool set_flock(std::optional<LockMode> mode);
  void match_flock_to_holdings();

  io::Fd fd_;
  std::map<LockOwner, Holding> holdings_;
  std::optional<LockMode> flocked_;
};

}  // namespace nfs::state
