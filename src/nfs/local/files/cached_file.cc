#include "nfs/local/files/cached_file.h"

#include <unistd.h>

#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/status.h"

namespace nfs::local {
namespace {

std::atomic<uint64_t> last_file_serial = 0;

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
      serial_(++last_file_serial),
      data_(place_.fd.get(), attribute_mutex_),
      syncs_(verifier) {
  acl_is_loaded = volume_->quirks().in_memory;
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

}  // namespace nfs::local
