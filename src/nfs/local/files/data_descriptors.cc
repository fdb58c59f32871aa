#include "nfs/local/files/data_descriptors.h"

#include <fcntl.h>

#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/status.h"
#include "nfs/local/posix/transient.h"

namespace nfs::local {
namespace {

// A mode that a local program has set meanwhile stays.
fs::Result<void> take_back_bits(int fd, mode_t lent, mode_t mode_while_lent) {
  struct stat status{};
  if (read_status(fd, status) && status.st_mode != mode_while_lent) {
    // The kernel may have cleared the setgid bit. Any other difference is somebody's choice.
    if ((status.st_mode | S_ISGID) != mode_while_lent) return {};
  }
  const auto restore = [&] {
    return checked(::chmod(ProcPath(fd).c_str(), mode_while_lent & ~lent));
  };
  // Nothing else would ever take them back, so this tries again after any failure.
  if (restore()) return {};
  return despite_shortage(restore);
}

}  // namespace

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
  if (!file && errno == EACCES) {
    auto opened = open_despite_mode(flags | O_NONBLOCK);
    if (!opened) return opened;
    file = std::move(*opened);
  }
  if (!file || ::fcntl(file.get(), F_SETFL, 0) != 0) return last_failure();
  return file;
}

// An owner may use a file whatever its mode, since the client may have opened it before the mode
// was set. An unprivileged server can get at it only by changing the mode for a moment.
fs::Result<io::Fd> DataDescriptors::open_despite_mode(int flags) {
  const std::lock_guard lock(*attribute_mutex_);
  struct stat status{};
  if (!read_status(path_fd_, status)) return last_failure();
  const mode_t lent = (S_IRUSR | S_IWUSR) & ~status.st_mode;
  if (lent != 0 && ::chmod(ProcPath(path_fd_).c_str(), status.st_mode | lent) != 0) {
    return is_transient(last_failure()) ? last_failure() : fs::Failure::kAccessDenied;
  }
  io::Fd file = reopen(path_fd_, flags);
  const fs::Failure failure = last_failure();
  if (lent != 0) {
    if (auto back = take_back_bits(path_fd_, lent, status.st_mode | lent); !back) {
      return back.error();
    }
  }
  if (!file) return failure;
  return file;
}

// Another thread may have been quicker.
void DataDescriptors::adopt(std::atomic<int>& slot, io::Fd fd) {
  int none = -1;
  if (slot.compare_exchange_strong(none, fd.get())) fd.release();
}

}  // namespace nfs::local
