// One look at an export's directory. It blocks for as long as that file system does.
#pragma once

#include "nfs/local/mounts/mount_points.h"

namespace nfs::local {

struct ProbedDirectory {
  std::shared_ptr<Volume> volume;
  dev_t device = 0;
  uint64_t mount_id = 0;
  std::string real_path;
  std::vector<MountPoint> mount_points;
  bool holds_state_dir = false;
};

// The code of the error below, if `mountpoint` is a directory that nothing is mounted on.
inline constexpr int kNotMounted = ENOMEDIUM;

io::Result<void> check_mountpoint(const access::Export& settings);

io::Result<ProbedDirectory> probe_directory(const access::Export& settings, const HandleKey& key,
                                            const std::string& state_dir, const MountTree& mounts);

// "export NAME: cannot serve PATH: PROBLEM".
io::Error cannot_serve(const access::Export& settings, int code, std::string_view problem);

}  // namespace nfs::local
