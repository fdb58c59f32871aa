#include "nfs/local/posix/descriptors.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <string_view>

namespace nfs::local {

ProcPath::ProcPath(int fd) {
  constexpr std::string_view kFolder = "/proc/self/fd/";
  char* number = std::copy(kFolder.begin(), kFolder.end(), text_.data());
  std::to_chars(number, &text_.back(), fd);
}

io::Fd reopen(int fd, int flags) { return io::Fd(::open(ProcPath(fd).c_str(), flags | O_CLOEXEC)); }

io::Fd open_entry(int directory, const char* name) {
  constexpr int kFlags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
  const open_how how{.flags = kFlags, .resolve = RESOLVE_NO_XDEV};
  const int fd = static_cast<int>(::syscall(SYS_openat2, directory, name, &how, sizeof how));
  const bool forbidden = fd < 0 && (errno == ENOSYS || errno == EPERM);
  return io::Fd(forbidden ? ::openat(directory, name, kFlags) : fd);
}

}  // namespace nfs::local
