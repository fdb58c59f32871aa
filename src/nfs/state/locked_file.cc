#include "nfs/state/locked_file.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>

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

LockedFile::Taken why_not_taken() {
  return errno == EAGAIN || errno == EACCES ? LockedFile::Taken::kHeldLocally
                                            : LockedFile::Taken::kFailed;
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

void LockedFile::prefer_writable(io::Fd fd) {
  if (is_open_for_writing(fd_.get()) || !is_open_for_writing(fd.get())) return;
  // All the locks are shared ones, so both descriptions can hold them for a moment.
  for (const auto& [owner, holding] : holdings_) {
    for (const LockedRange& lock : holding.ranges.within(ByteRange())) {
      if (!set_range_lock(fd.get(), lock.range, lock.mode)) return;
    }
  }
  if (flocked_ && flock(fd.get(), LOCK_SH | LOCK_NB) != 0) return;
  fd_ = std::move(fd);
}

std::optional<LockConflict> LockedFile::conflict(const LockOwner& owner,
                                                 const LockedRange& wanted) const {
  for (const auto& [other, holding] : holdings_) {
    const auto held = holding.ranges.conflict_with(wanted);
    if (held && other != owner) return LockConflict{*held, other.process};
  }
  return std::nullopt;
}

LockedFile::Taken LockedFile::take(const LockOwner& owner, const LockedRange& lock, uint32_t boot) {
  const Taken taken = take_for_real(lock);
  if (taken == Taken::kYes) {
    Holding& holding = holdings_[owner];
    holding.ranges.set(lock);
    if (boot != kUnknownBoot) holding.boot = boot;
    if (lock.range.is_whole_file()) holding.whole_file = lock.mode;
    if (holding.whole_file != lock.mode) holding.whole_file.reset();
  }
  match_flock_to_holdings();
  return taken;
}

LockedFile::Taken LockedFile::take_for_real(const LockedRange& lock) {
  if (lock.range.is_whole_file() && flocked_ < lock.mode) {
    // Asking first keeps a hopeless attempt from disturbing local users of flock.
    if (local_conflict(fd(), lock)) return Taken::kHeldLocally;
    if (!set_flock(lock.mode)) return why_not_taken();
  }
  return set_range_lock(fd(), lock.range, lock.mode) ? Taken::kYes : why_not_taken();
}

void LockedFile::release(const LockOwner& owner, ByteRange range) {
  const auto found = holdings_.find(owner);
  if (found == holdings_.end()) return;
  found->second.ranges.clear(range);
  found->second.whole_file.reset();
  if (found->second.ranges.size() == 0) holdings_.erase(found);

  LockRanges unheld;
  unheld.set({range});
  for (const auto& [other, holding] : holdings_) {
    for (const LockedRange& kept : holding.ranges.within(range)) unheld.clear(kept.range);
  }
  // If the kernel lacks the memory to split a lock, it keeps too much until the file is closed.
  for (const LockedRange& gap : unheld.within(range)) set_range_lock(fd(), gap.range, std::nullopt);
  match_flock_to_holdings();
}

const LockRanges& LockedFile::ranges_of(const LockOwner& owner) const {
  static const LockRanges none;
  const auto found = holdings_.find(owner);
  return found == holdings_.end() ? none : found->second.ranges;
}

bool LockedFile::set_flock(std::optional<LockMode> mode) {
  int operation = LOCK_UN;
  if (mode) operation = *mode == LockMode::kExclusive ? LOCK_EX : LOCK_SH;
  const bool done = flock(fd(), operation | LOCK_NB) == 0;
  flocked_ = done ? mode : std::nullopt;  // A conversion that fails has dropped the old lock.
  return done;
}

void LockedFile::match_flock_to_holdings() {
  std::optional<LockMode> strongest;
  for (const auto& [owner, holding] : holdings_)
    strongest = std::max(strongest, holding.whole_file);
  if (strongest != flocked_) set_flock(strongest);
}

}  // namespace nfs::state
