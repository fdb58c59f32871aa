#include "nfs/local/files/cached_file.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include "nfs/local/posix/status.h"

namespace nfs::local {
namespace {

std::atomic<uint64_t> last_node_serial = 0;

bool may_be_unlinked(int fd) {
  std::array<char, fs::kMaxPathBytes + 1> path;
  const ssize_t size = ::readlink(ProcPath(fd).c_str(), path.data(), path.size());
  return size < 0 || std::string_view(path.data(), size).ends_with(" (deleted)");
}

}  // namespace

CachedFile::CachedFile(std::shared_ptr<Volume> volume, Located place, const Identified& file,
                       WriteVerifierSource& verifier)
    : volume_(std::move(volume)),
      place_(std::move(place)),
      handle_(file.entry.handle),
      device_(file.device),
      inode_(file.inode),
      file_id_(file.entry.attributes.file_id),
      serial_(++last_node_serial),
      permissions_loaded_(volume_->quirks().in_memory),
      syncs_(verifier) {}

CachedFile::~CachedFile() {
  for (const std::atomic<int>& fd : data_fds_) {
    if (fd >= 0) ::close(fd);
  }
}

fs::Result<fs::Attributes> CachedFile::attributes() const {
  struct stat status;
  if (!read_status(fd(), status)) return errno == ENOENT ? fs::Failure::kStale : last_failure();
  fs::Attributes attributes = attributes_of(status);
  attributes.file_system_id = static_cast<uint64_t>(volume_->id());
  attributes.file_id = file_id_;
  return attributes;
}

fs::Result<fs::Attributes> CachedFile::attributes_if_in_place() const {
  auto found = attributes();
  if (!found) return found;
  if (found->links == 0 || (volume_->quirks().overlay && may_be_unlinked(fd()))) {
    return fs::Failure::kStale;
  }
  if (found->type == fs::FileType::kDirectory && !volume_->is_at_depth(fd(), depth())) {
    return fs::Failure::kStale;
  }
  return found;
}

fs::Result<int> CachedFile::open_data(Use use) {
  if (use == Use::kWrite) note_writer_used();
  if (const int open = data_fd(use); open >= 0) return open;
  auto opened = open_description(use == Use::kRead ? O_RDONLY : O_WRONLY);
  if (!opened) return opened.error();
  return adopt(use, std::move(*opened));
}

fs::Result<io::Fd> CachedFile::open_description(int flags) {
  // O_NONBLOCK keeps a local program's lease from holding the thread, but io_uring would heed it.
  io::Fd file = reopen(fd(), flags | O_NONBLOCK);
  if (!file && errno == EACCES) file = open_despite_mode(flags | O_NONBLOCK);
  if (!file || ::fcntl(file.get(), F_SETFL, 0) != 0) return last_failure();
  return file;
}

// An owner may use a file whatever its mode, since the client may have opened it before the mode
// was set. An unprivileged server can get at it only by changing the mode for a moment.
io::Fd CachedFile::open_despite_mode(int flags) {
  const std::lock_guard lock(attribute_mutex_);
  const ProcPath path(fd());
  struct stat status{};
  if (!read_status(fd(), status) ||
      ::chmod(path.c_str(), status.st_mode | S_IRUSR | S_IWUSR) != 0) {
    errno = EACCES;
    return {};
  }
  io::Fd file = reopen(fd(), flags);
  const int code = errno;
  if (::chmod(path.c_str(), status.st_mode) != 0) return {};
  errno = code;
  return file;
}

int CachedFile::adopt(Use use, io::Fd fd) {
  int present = -1;
  if (!data_fds_[static_cast<size_t>(use)].compare_exchange_strong(present, fd.get())) {
    return present;
  }
  return fd.release();
}

void CachedFile::load_permissions() {
  if (permissions_loaded_) return;
  ::getxattr(ProcPath(fd()).c_str(), kAccessAclName, nullptr, 0);
  permissions_loaded_ = true;
}

}  // namespace nfs::local
