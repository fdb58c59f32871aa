// Where an export's files are, as of the last look at its path.
#pragma once

#include <memory>
#include <string>

#include "nfs/local/mounts/mount_points.h"
#include "nfs/local/mounts/on_demand_volume.h"
#include "nfs/local/turns/disk_queue.h"

namespace nfs::local {

// Of a nested export: one that `crossmnt` makes of a file system that is mounted in another export.
struct Nesting {
  bool operator==(const Nesting&) const = default;

  std::string top_name;  // Of the export with a section, whose settings it has.
  Mount mount;
  fs::Handle parent_directory;
};

struct ExportPlace {
  bool operator==(const ExportPlace&) const = default;

  ExportId id() const { return claimed_export(root); }
  // If not, `problem` says why, and its clients wait.
  bool is_available() const { return volume || on_demand; }
  bool opens_handles() const { return volume ? volume->opens_handles() : on_demand != nullptr; }
  // Of io::path_of_descriptor()'s answer for one of its files: whether the kernel knew the name.
  bool is_known_path(const fs::Handle& file, std::string_view path) const {
    return path.starts_with('/') && (file == root || (path != "/" && path != "/ (deleted)"));
  }

  // While it is not available, one that leads to this export and names no file.
  fs::Handle root;
  // An available export has one of these two, and a queue.
  std::shared_ptr<Volume> volume;
  std::shared_ptr<OnDemandVolume> on_demand;
  std::shared_ptr<ExportQueue> queue;

  std::string real_path;  // With no symlinks.
  uint64_t mount_id = 0;
  std::shared_ptr<const MountPoints> mount_points;  // Null if there are none.
  std::optional<Nesting> nesting;
  bool holds_state_dir = false;

  std::string problem;       // For the log. If it is available, it has the directory that it had.
  bool needs_retry = false;  // The problem may end with no change in the mount table.
};

}  // namespace nfs::local
