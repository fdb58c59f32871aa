// What is mounted where, from /proc/self/mountinfo. Reading it touches no other file system.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/result.h"

namespace nfs::local {

inline constexpr const char* kMountInfoPath = "/proc/self/mountinfo";

struct Mount {
  bool operator==(const Mount&) const = default;

  uint64_t id = 0;  // As statx gives it. A later mount may get it again.
  dev_t device = 0;
  std::string root;  // The directory of its file system that it shows.
  std::string path;
  std::string type;
};

// Paths are absolute, and have no symlinks. Thread-safe, since it never changes.
class MountTree {
 public:
  static io::Result<MountTree> read();
  // `text` is in the format of proc_pid_mountinfo(5). `root_id` is the mount that holds "/".
  MountTree(std::string_view text, uint64_t root_id);

  // The mount that a look-up of `path` ends in.
  uint64_t id_at(std::string_view path) const;
  bool is_mount_point(std::string_view path) const;
  // Those that a look-up comes to first on its way down from `folder`, which is in the mount `id`.
  // They are sorted by path.
  std::vector<Mount> directly_below(uint64_t id, std::string_view folder) const;

 private:
  const Mount* topmost_on(uint64_t parent_id, std::string_view path) const;

  uint64_t root_id_;
  std::map<std::pair<uint64_t, std::string>, Mount> mounts_;  // By their parent's id, and path.
};

}  // namespace nfs::local
