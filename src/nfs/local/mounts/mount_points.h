// The entries of one export that something is mounted on.
#pragma once

#include <map>
#include <span>
#include <tuple>
#include <unordered_map>

#include "nfs/local/handles/volume.h"
#include "nfs/local/mounts/mount_tree.h"
#include "nfs/state/change_point.h"

namespace nfs::local {

struct MountPoint {
  Mount mount;
  std::string below_root;  // Its path in the export, with a slash at the start.
  Identified directory;    // The one that it is in.
  // What the mount covers. A client that does not cross is shown this, empty and unchangeable.
  fs::Entry covered;
};

// Thread-safe, since it never changes.
class MountPoints {
 public:
  // `mounts` are directly below the volume's root, whose path is `root_path`. It blocks, but not on
  // their file systems. It leaves out any that the server cannot reach.
  static fs::Result<std::vector<MountPoint>> survey(Volume& volume, std::string_view root_path,
                                                    std::span<const Mount> mounts);

  explicit MountPoints(std::vector<MountPoint> points);

  // In the order of their mounts.
  const std::vector<MountPoint>& all() const { return points_; }
  // These two give null if there is none.
  const MountPoint* named(const state::FileKey& directory, std::string_view name) const;
  const MountPoint* covering(const fs::Handle& handle) const;

 private:
  const std::vector<MountPoint> points_;
  std::map<std::tuple<uint64_t, uint64_t, std::string>, size_t, std::less<>> by_name_;
  std::unordered_multimap<uint64_t, size_t> by_inode_;
};

}  // namespace nfs::local
