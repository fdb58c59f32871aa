#include "nfs/local/files/data_descriptors.h"

#include <fcntl.h>

#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/status.h"

namespace nfs::local {

DataDescriptors::~DataDescriptors() {
  for (const int fd : {reader(), writer()}) {
    if (fd >= 0) ::close(fd);
  }
}

fs::Result<void> DataDescriptors::open(fs::DataAccess access) {
  if (includes(access, fs::DataAccess::kRead) && reader() < 0) {
    auto opened = open_description(O_RDONLY);
    if (!opened) return opened.error();
    adopt(reader_, std::move(*opened));
  }
  if (!includes(access, fs::DataAccess::kWrite)) return {};
  writer_used_.store(true, std::memory_order_relaxed);
  if (writer() >= 0) return {};
  auto opened = open_description(O_WRONLY);
  if (!opened) return opened.error();
  adopt_writer(std::move(*opened));
  return {};
}

fs::Result<io::Fd> DataDescriptors::open_description(int flags) {
  // O_NONBLOCK keeps a local program's lease from holding the thread, but io_uring would heed it.
  io::Fd file = reopen(path_fd_, flags | O_NONBLOCK);
  if (!file && errno == EACCES) file = open_despite_mode(flags | O_NONBLOCK);
  if (!file || ::fcntl(file.get(), F_SETFL, 0) != 0) return last_failure();
  return file;
}

// An owner may use a file whatever its mode, since the client may have opened it before the mode
// was set. An unprivileged server can get at it only by changing the mode for a moment.
io::Fd DataDescriptors::open_despite_mode(int flags) {
  const std::lock_guard lock(attribute_mutex_);
  const ProcPath path(path_fd_);
  struct stat status{};
  if (!read_status(path_fd_, status) ||
      ::chmod(path.c_str(), status.st_mode | S_IRUSR | S_IWUSR) != 0) {
    errno = EACCES;
    return {};
  }
  io::Fd file = reopen(path_fd_, flags);
  const int code = errno;
  if (::chmod(path.c_str(), status.st_mode) != 0) return {};
  errno = code;
  return file;
}

// Another thread may have been quicker.
void DataDescriptors::adopt(std::atomic<int>& slot, io::Fd fd) {
  int none = -1;
  if (slot.compare_exchange_strong(none, fd.get())) fd.release();
}

}  // namespace nfs::local
