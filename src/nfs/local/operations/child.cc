#include "nfs/local/operations/child.h"

#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/name.h"

namespace nfs::local {

fs::Result<Child> open_child(const CachedFile& directory, const char* name) {
  const bool leaves_export = directory.is_root() && std::string_view(name) == "..";
  const NameLock lock = directory.volume().lock_name({directory.inode(), name});
  io::Fd fd = open_entry(directory.fd(), leaves_export ? "." : name);
  if (!fd) return last_failure();
  auto child = identify_child(directory, name, std::move(fd));
  // In a sandbox, open_entry() has crossed.
  if (!child && child.error() == fs::Failure::kAccessDenied) return fs::Failure::kCrossDevice;
  return child;
}

fs::Result<Child> identify_child(const CachedFile& directory, std::string_view name, io::Fd fd) {
  const auto file = directory.volume().identify(fd.get(), {directory.inode(), name});
  if (!file) return file.error();
  directory.volume().saw(file->inode, directory.inode(), name);
  return Child{std::move(fd), *file};
}

bool is_plain_entry(const Admission& admission, const CachedFile& directory,
                    std::string_view name) {
  const auto& mount_points = admission.served->mount_points;
  return directory.volume().is_plain() && !is_dot_or_dot_dot(name) &&
         (!mount_points || mount_points->named(directory.key(), name) == nullptr);
}

FoundFile keep_open(const Admission& admission, const CachedFile& directory, Child child) {
  Located place{std::move(child.fd), directory.depth() + 1};
  return {admission.resources.open_files.insert(admission.shared_volume(), std::move(place),
                                                child.file),
          child.file.entry.attributes};
}

}  // namespace nfs::local
