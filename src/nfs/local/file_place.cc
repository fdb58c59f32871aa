#include "nfs/local/file_place.h"

#include <unistd.h>

#include "nfs/local/export_resources.h"
#include "nfs/local/posix/descriptors.h"

namespace nfs::local {
namespace {

// Empty if it is too long. A file that was opened by its handle, and that nobody has looked up
// since the kernel read its inode, has the path "/".
std::string kernel_path_of(int fd) {
  std::string path(PATH_MAX, '\0');
  const ssize_t length = ::readlink(ProcPath(fd).c_str(), path.data(), path.size());
  path.resize(length > 0 && length < PATH_MAX ? length : 0);
  return path;
}

}  // namespace

FilePlace place_of(ExportResources& resources, const fs::Handle& handle) {
  if (!is_well_formed(handle)) return {};
  const auto table = resources.exports.current();
  const ServedExport* const served = table->with_id(claimed_export(handle));
  if (served == nullptr) return {};
  const std::string& name = served->settings.name;
  if (handle == served->root) return {name};

  FilePlace place;
  if (claimed_kind(handle) != Proof::Kind::kCatalogued) place.inode = claimed_inode(handle);
  const CachedFileRef file = resources.open_files.find(handle);
  if (!file) return place;
  std::string root = kernel_path_of(file->volume().root_fd());
  if (root.empty()) return place;
  if (!root.ends_with('/')) root += '/';
  const std::string path = kernel_path_of(file->fd());
  if (path.size() > root.size() && path.starts_with(root)) {
    place.path = (name == "/" ? name : name + '/') + path.substr(root.size());
  }
  return place;
}

}  // namespace nfs::local
