#include "nfs/local/posix/descriptors.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <mutex>
#include <string>

namespace nfs::local {
namespace {

constexpr std::string_view kFolder = "/proc/self/fd/";
std::atomic<int> open_folder = -1;

// Walking to the folder is half the cost of a reopen. Negative on failure.
int folder_of_descriptors() {
  if (const int folder = open_folder.load(); folder >= 0) return folder;
  static std::once_flag once;  // A child's descriptors are its own.
  std::call_once(once, [] { ::pthread_atfork(nullptr, nullptr, [] { open_folder = -1; }); });
  io::Fd opened(::open(std::string(kFolder).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!opened) return -1;
  int earlier = -1;
  return open_folder.compare_exchange_strong(earlier, opened.get()) ? opened.release() : earlier;
}

}  // namespace

ProcPath::ProcPath(int fd) {
  char* number = std::copy(kFolder.begin(), kFolder.end(), text_.data());
  std::to_chars(number, &text_.back(), fd);
}

io::Fd reopen(int fd, int flags) {
  const int folder = folder_of_descriptors();
  if (folder < 0) return {};
  return io::Fd(::openat(folder, ProcPath(fd).c_str() + kFolder.size(), flags | O_CLOEXEC));
}

io::Fd open_entry(int directory, const char* name) {
  constexpr int kFlags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
  const open_how how{.flags = kFlags, .resolve = RESOLVE_NO_XDEV};
  const int fd = static_cast<int>(::syscall(SYS_openat2, directory, name, &how, sizeof how));
  const bool forbidden = fd < 0 && (errno == ENOSYS || errno == EPERM);
  return io::Fd(forbidden ? ::openat(directory, name, kFlags) : fd);
}

}  // namespace nfs::local
