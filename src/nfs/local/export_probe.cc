#include "nfs/local/export_probe.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/sysmacros.h>

#include <filesystem>

#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/status.h"

namespace nfs::local {

io::Error cannot_serve(const access::Export& settings, int code, std::string_view problem) {
  return {code,
          fmt::format("export {}: cannot serve {}: {}", settings.name, settings.path, problem)};
}

io::Result<void> check_mountpoint(const access::Export& settings) {
  if (settings.mountpoint.empty()) return {};
  struct statx status{};
  const bool exists =
      ::statx(AT_FDCWD, settings.mountpoint.c_str(), AT_STATX_DONT_SYNC, 0, &status) == 0;
  const int code = exists ? kNotMounted : errno;
  if (exists && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) return {};
  return cannot_serve(
      settings, code,
      fmt::format("{} is not a mount point{}; mount its file system, or change mountpoint",
                  settings.mountpoint, exists ? "" : " (" + io::describe_errno(code) + ")"));
}

io::Result<ProbedDirectory> probe_directory(const access::Export& settings, const HandleKey& key,
                                            const std::string& state_dir, const MountTree& mounts) {
  // Before and after, so that a disk which comes or goes meanwhile never has the directory beneath
  // it served.
  if (auto mounted = check_mountpoint(settings); !mounted) return mounted.error();
  auto volume = Volume::open(settings, key);
  if (!volume) return volume.error();
  if (auto mounted = check_mountpoint(settings); !mounted) return mounted.error();

  const int root = (*volume)->root_fd();
  struct statx status{};
  std::error_code error;
  std::string real_path = std::filesystem::read_symlink(ProcPath(root).c_str(), error);
  if (error || !read_status(root, status)) {
    const int code = error ? error.value() : errno;
    return cannot_serve(settings, code, io::describe_errno(code));
  }
  auto points =
      MountPoints::survey(**volume, real_path, mounts.directly_below(status.stx_mnt_id, real_path));
  if (!points) return cannot_serve(settings, EAGAIN, "descriptors or memory ran short");
  return ProbedDirectory{.volume = std::move(*volume),
                         .device = makedev(status.stx_dev_major, status.stx_dev_minor),
                         .mount_id = status.stx_mnt_id,
                         .real_path = std::move(real_path),
                         .mount_points = std::move(*points),
                         .holds_state_dir = settings.holds(state_dir)};
}

}  // namespace nfs::local
