#include "nfs/local/handles/volume_features.h"

#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <xfs/xfs.h>

#include "nfs/local/posix/acl_names.h"

namespace nfs::local {
namespace {

bool could_have_xattr(int root, const char* name) {
  return ::fgetxattr(root, name, nullptr, 0) >= 0 || errno != EOPNOTSUPP;
}

// Linux has no way to ask but to clone a file, so this goes by the kind of file system.
uint32_t clone_block_bytes_of(int root) {
  struct statfs status{};
  if (::fstatfs(root, &status) != 0) return 0;
  const auto type = static_cast<uint32_t>(status.f_type);
  if (type == BTRFS_SUPER_MAGIC) return static_cast<uint32_t>(status.f_bsize);
  xfs_fsop_geom_v1 geometry{};
  if (type != XFS_SUPER_MAGIC || ::ioctl(root, XFS_IOC_FSGEOMETRY_V1, &geometry) != 0) return 0;
  return (geometry.flags & XFS_FSOP_GEOM_FLAGS_REFLINK) != 0 ? geometry.blocksize : 0;
}

}  // namespace

VolumeFeatures VolumeFeatureCache::of(const std::shared_ptr<Volume>& volume) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = known_.find(volume); known != known_.end()) return known->second;
  }
  const int root = volume->root_fd();
  const VolumeFeatures features{.has_xattrs = could_have_xattr(root, "user.any"),
                                .has_acls = could_have_xattr(root, kAccessAclName),
                                .clone_block_bytes = clone_block_bytes_of(root)};
  const std::lock_guard lock(mutex_);
  std::erase_if(known_, [](const auto& known) { return known.first.expired(); });
  known_.emplace(volume, features);
  return features;
}

}  // namespace nfs::local
