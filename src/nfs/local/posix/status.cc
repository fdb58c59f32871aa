#include "nfs/local/posix/status.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <ctime>
#include <ratio>

namespace nfs::local {
namespace {

fs::FileType type_of(unsigned mode) {
  switch (mode & S_IFMT) {
    case S_IFDIR:
      return fs::FileType::kDirectory;
    case S_IFBLK:
      return fs::FileType::kBlockDevice;
    case S_IFCHR:
      return fs::FileType::kCharacterDevice;
    case S_IFLNK:
      return fs::FileType::kSymlink;
    case S_IFSOCK:
      return fs::FileType::kSocket;
    case S_IFIFO:
      return fs::FileType::kFifo;
    default:
      return fs::FileType::kRegular;
  }
}

fs::Time time_of(const timespec& time) {
  return {time.tv_sec, static_cast<uint32_t>(time.tv_nsec)};
}

fs::Time time_of(const statx_timestamp& time) { return {time.tv_sec, time.tv_nsec}; }

}  // namespace

bool read_status(int fd, struct stat& status) {
#if defined(__x86_64__) || defined(__aarch64__)
  // glibc's fstat passes an empty path, which the kernel allocates for and copies.
  return ::syscall(SYS_fstat, fd, &status) == 0;
#else
  return ::fstat(fd, &status) == 0;
#endif
}

bool read_status(int fd, struct statx& status) {
  return ::statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID, &status) ==
         0;
}

fs::Attributes attributes_of(const struct stat& status) {
  return {.type = type_of(status.st_mode),
          .mode = status.st_mode & ALLPERMS,
          .links = static_cast<uint32_t>(status.st_nlink),
          .uid = status.st_uid,
          .gid = status.st_gid,
          .size_bytes = static_cast<uint64_t>(status.st_size),
          .used_bytes = static_cast<uint64_t>(status.st_blocks) * S_BLKSIZE,
          .device = {major(status.st_rdev), minor(status.st_rdev)},
          .accessed = time_of(status.st_atim),
          .modified = time_of(status.st_mtim),
          .changed = time_of(status.st_ctim)};
}

fs::Attributes attributes_of(const struct statx& status) {
  return {.type = type_of(status.stx_mode),
          .mode = uint32_t{status.stx_mode} & ALLPERMS,
          .links = status.stx_nlink,
          .uid = status.stx_uid,
          .gid = status.stx_gid,
          .size_bytes = status.stx_size,
          .used_bytes = status.stx_blocks * S_BLKSIZE,
          .device = {status.stx_rdev_major, status.stx_rdev_minor},
          .accessed = time_of(status.stx_atime),
          .modified = time_of(status.stx_mtime),
          .changed = time_of(status.stx_ctime)};
}

uint64_t birth_ns(const struct statx& status) {
  if ((status.stx_mask & STATX_BTIME) == 0) return 0;
  return static_cast<uint64_t>(status.stx_btime.tv_sec) * std::nano::den + status.stx_btime.tv_nsec;
}

bool has_settled(const fs::Time& changed) {
  // Files are stamped from a clock that ticks, and some file systems keep whole seconds only.
  const double margin_seconds = changed.nanoseconds == 0 ? 2.0 : 0.05;
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  const double age_seconds = static_cast<double>(now.tv_sec) -
                             static_cast<double>(changed.seconds) +
                             static_cast<double>(now.tv_nsec - changed.nanoseconds) * 1e-9;
  return age_seconds > margin_seconds;
}

}  // namespace nfs::local
