#include "nfs/local/handles/mount_description.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace nfs::local {

io::SysResult<MountDescription> MountDescription::of(uint64_t mount_id) {
  std::ifstream mounts("/proc/self/mountinfo");
  if (!mounts) return io::Errno{errno};
  for (std::string line; std::getline(mounts, line);) {
    MountDescription mount;
    uint64_t id = 0;
    std::string word;
    std::istringstream words(line);
    words >> id >> word >> word >> mount.root;
    if (id != mount_id) continue;
    while (words && word != "-") words >> word;
    words >> mount.type >> mount.source;
    return mount;
  }
  return io::Errno{mounts.bad() ? EIO : ENOENT};
}

std::string MountDescription::lasting_source() const {
  struct stat device{};
  if (!source.starts_with("/dev/") || ::stat(source.c_str(), &device) != 0 ||
      !S_ISBLK(device.st_mode)) {
    return source;
  }
  std::error_code error;
  for (std::filesystem::directory_iterator next("/dev/disk/by-uuid", error), end; next != end;
       next.increment(error)) {
    struct stat other{};
    if (::stat(next->path().c_str(), &other) == 0 && other.st_rdev == device.st_rdev) {
      return "uuid=" + next->path().filename().string();
    }
  }
  std::string sectors;
  std::ifstream(
      fmt::format("/sys/dev/block/{}:{}/size", major(device.st_rdev), minor(device.st_rdev))) >>
      sectors;
  return "sectors=" + sectors;
}

}  // namespace nfs::local
