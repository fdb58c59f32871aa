#include "nfs/local/file_place.h"

#include "io/file.h"
#include "nfs/local/export_resources.h"

namespace nfs::local {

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
  std::string root = io::path_of_descriptor(file->volume().root_fd());
  if (root.empty()) return place;
  if (!root.ends_with('/')) root += '/';
  const std::string path = file->path();
  if (served->is_known_path(handle, path) && path.size() > root.size() && path.starts_with(root)) {
    place.path = (name == "/" ? name : name + '/') + path.substr(root.size());
  }
  return place;
}

}  // namespace nfs::local
