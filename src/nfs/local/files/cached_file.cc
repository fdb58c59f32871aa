#include "nfs/local/files/cached_file.h"

#include <unistd.h>

#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/status.h"
#include "nfs/local/posix/transient.h"

namespace nfs::local {
namespace {

std::atomic<uint64_t> last_file_serial = 0;

// kStale if the name through which it was opened may be gone.
fs::Result<void> check_linked(int fd) {
  std::array<char, fs::kMaxPathBytes + 1> path;
  const ssize_t size = ::readlink(ProcPath(fd).c_str(), path.data(), path.size());
  if (size < 0) return stale_unless_transient();
  if (std::string_view(path.data(), size).ends_with(" (deleted)")) return fs::Failure::kStale;
  return {};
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
      syncs_(verifier),
      cookies_(handle_, volume_->key()) {
  acl_is_loaded = volume_->quirks().in_memory;
}

fs::Result<fs::Attributes> CachedFile::attributes() const {
  struct stat status;
  if (!read_status(fd(), status)) return errno == ENOENT ? fs::Failure::kStale : last_failure();
  return attributes_from(status);
}

fs::Attributes CachedFile::attributes_from(const struct stat& status) const {
  fs::Attributes attributes = attributes_of(status);
  attributes.file_system_id = static_cast<uint64_t>(volume_->id());
  attributes.file_id = file_id_;
  return attributes;
}

fs::Result<fs::Attributes> CachedFile::attributes_if_in_place() const {
  CataloguedFiles* const catalogued = volume_->catalogued();
  if (catalogued != nullptr) {
    if (auto named = catalogued->check_in_place(inode_, fd()); !named) return named.error();
  }
  auto found = attributes();
  if (!found) return found;
  if (found->links == 0) return fs::Failure::kStale;
  if (catalogued != nullptr) return found;
  if (volume_->quirks().overlay) {
    if (auto linked = check_linked(fd()); !linked) return linked.error();
  }
  if (found->type == fs::FileType::kDirectory) {
    if (auto inside = volume_->check_in_place(handle_, place_); !inside) return inside.error();
  }
  return found;
}

void CachedFile::note_added(std::string_view name, uint64_t inode) {
  if (!volume_->quirks().stable_cookies) cookies_.note_added(name, inode);
}

}  // namespace nfs::local
