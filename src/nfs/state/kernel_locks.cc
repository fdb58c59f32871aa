#include "nfs/state/kernel_locks.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>

#include "io/file.h"

namespace nfs::state {
namespace {

struct flock describe_lock(ByteRange range, std::optional<LockMode> mode) {
  struct flock lock{};
  lock.l_type = F_UNLCK;
  if (mode) lock.l_type = *mode == LockMode::kExclusive ? F_WRLCK : F_RDLCK;
  lock.l_whence = SEEK_SET;
  lock.l_start = static_cast<off_t>(range.first);
  lock.l_len = range.last == ByteRange::kEnd ? 0 : static_cast<off_t>(range.last - range.first + 1);
  return lock;
}

// No `mode` unlocks.
bool set_range_lock(int fd, ByteRange range, std::optional<LockMode> mode) {
  struct flock lock = describe_lock(range, mode);
  return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

bool is_open_for_writing(int fd) { return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR; }

KernelLocks::Taken why_not_taken() {
  return errno == EAGAIN || errno == EACCES ? KernelLocks::Taken::kHeldLocally
                                            : KernelLocks::Taken::kFailed;
}

}  // namespace

std::optional<LockConflict> local_conflict(int fd, const LockedRange& wanted) {
  struct flock lock = describe_lock(wanted.range, wanted.mode);
  if (fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  const auto first = static_cast<uint64_t>(lock.l_start);
  const uint64_t last = lock.l_len == 0 ? ByteRange::kEnd : first + lock.l_len - 1;
  const LockMode mode = lock.l_type == F_WRLCK ? LockMode::kExclusive : LockMode::kShared;
  return LockConflict{{{first, last}, mode}, static_cast<uint32_t>(std::max(lock.l_pid, 0))};
}

bool KernelLocks::would_gain_from(const io::Fd& fd) const {
  return !is_open_for_writing(fd_.get()) && is_open_for_writing(fd.get());
}

void KernelLocks::move_to(io::Fd fd, const std::vector<LockedRange>& held) {
  // All the locks are shared ones, so both descriptions can hold them for a moment.
  for (const LockedRange& lock : held) {
    if (!set_range_lock(fd.get(), lock.range, lock.mode)) return;
  }
  if (flocked_ && flock(fd.get(), LOCK_SH | LOCK_NB) != 0) return;
  io::Fd replaced;  // It is closed without the mutex.
  const std::lock_guard guard(replacing_fd_);
  replaced = std::exchange(fd_, std::move(fd));
}

std::string KernelLocks::path() const {
  const std::lock_guard guard(replacing_fd_);
  return io::path_of_descriptor(fd());
}

KernelLocks::Taken KernelLocks::take(const LockedRange& lock) {
  if (lock.range.is_whole_file() && flocked_ < lock.mode) {
    // Asking first keeps a hopeless attempt from disturbing local users of flock.
    if (local_conflict(fd(), lock)) return Taken::kHeldLocally;
    if (!set_flock(lock.mode)) return why_not_taken();
  }
  return set_range_lock(fd(), lock.range, lock.mode) ? Taken::kYes : why_not_taken();
}

// If the kernel lacks the memory to split a lock, it keeps too much until the file is closed.
void KernelLocks::release(ByteRange range) { set_range_lock(fd(), range, std::nullopt); }

void KernelLocks::match_flock(std::optional<LockMode> mode) {
  if (mode != flocked_) set_flock(mode);
}

bool KernelLocks::set_flock(std::optional<LockMode> mode) {
  int operation = LOCK_UN;
  if (mode) operation = *mode == LockMode::kExclusive ? LOCK_EX : LOCK_SH;
  const bool done = flock(fd(), operation | LOCK_NB) == 0;
  flocked_ = done ? mode : std::nullopt;  // A conversion that fails has dropped the old lock.
  return done;
}

}  // namespace nfs::state
