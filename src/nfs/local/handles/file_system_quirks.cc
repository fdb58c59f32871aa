#include "nfs/local/handles/file_system_quirks.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/quota.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <xfs/xfs.h>

#include <fstream>
#include <sstream>

#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/directory_reader.h"
#include "nfs/local/posix/status.h"

namespace nfs::local {
namespace {

constexpr uint32_t kZfsMagic = 0x2fc12fc1;

std::string id_from_statfs(const struct statfs& status) {
  return fmt::format("{:08x}{:08x}", static_cast<uint32_t>(status.f_fsid.__val[0]),
                     static_cast<uint32_t>(status.f_fsid.__val[1]));
}

// statfs gives XFS's device number, so this asks for its UUID.
io::SysResult<std::string> id_of_xfs(int root) {
  xfs_fsop_geom_v1 geometry{};
  if (::ioctl(root, XFS_IOC_FSGEOMETRY_V1, &geometry) != 0) return io::Errno{errno};
  std::string id;
  for (const uint8_t byte : geometry.uuid) id += fmt::format("{:02x}", byte);
  return id;
}

bool has_quotas(int root) {
  for (const unsigned type : {USRQUOTA, GRPQUOTA}) {
    uint32_t format = 0;
    if (::syscall(SYS_quotactl_fd, root, QCMD(unsigned{Q_GETFMT}, type), 0, &format) == 0) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool shows_whole_file_system(uint64_t mount_id) {
  std::ifstream mounts("/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    uint64_t id = 0;
    std::string parent;
    std::string device;
    std::string root;
    std::istringstream(line) >> id >> parent >> device >> root;
    if (id == mount_id) return root == "/";
  }
  return false;
}

io::SysResult<FileSystemQuirks> FileSystemQuirks::of(int root) {
  struct statfs status{};
  if (::fstatfs(root, &status) != 0) return io::Errno{errno};
  FileSystemQuirks quirks{.quick_status = true, .access_times = (status.f_flags & ST_NOATIME) == 0};
  quirks.no_exec = (status.f_flags & ST_NOEXEC) != 0;
  switch (static_cast<uint32_t>(status.f_type)) {
    case TMPFS_MAGIC:
      quirks.in_memory = true;
      quirks.stable_cookies = false;
      quirks.quotas = has_quotas(root);
      quirks.lasting_id = id_from_statfs(status);
      break;
    case EXT4_SUPER_MAGIC:
      quirks.max_file_bytes = uint64_t{UINT32_MAX} * status.f_bsize;
      quirks.lasting_id = id_from_statfs(status);
      break;
    case BTRFS_SUPER_MAGIC:
      quirks.subvolumes = true;
      quirks.lasting_id = id_from_statfs(status);
      break;
    case kZfsMagic:
      quirks.lasting_id = id_from_statfs(status);
      break;
    case XFS_SUPER_MAGIC: {
      auto id = id_of_xfs(root);
      if (!id) return id.error();
      quirks.lasting_id = std::move(*id);
      break;
    }
    case OVERLAYFS_SUPER_MAGIC:
      quirks.overlay = true;
      quirks.stable_cookies = false;
      break;
    case F2FS_SUPER_MAGIC:
      break;
    default:  // It may ask a daemon or another machine.
      quirks.quick_status = false;
  }
  return quirks;
}

// Such an overlay makes up a directory's number for stat, but lists the layer's own.
bool has_unique_inodes(int directory, uint64_t inode) {
  const io::Fd stream = reopen(directory, O_RDONLY | O_DIRECTORY);
  DirectoryReader reader(stream.get());
  while (const dirent64* entry = reader.next()) {
    if (std::string_view(entry->d_name) == ".") return entry->d_ino == inode;
  }
  return true;
}

// An overlay's root is its upper directory, which is older than all that is made in it.
uint64_t upper_layer_birth_ns(int directory) {
  struct statx status{};
  for (io::Fd at = reopen(directory, O_PATH); at; at = open_entry(at.get(), "..")) {
    const uint64_t child_inode = status.stx_ino;
    if (!read_status(at.get(), status) || status.stx_ino == child_inode) break;
    if ((status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0) continue;
    return shows_whole_file_system(status.stx_mnt_id) ? birth_ns(status) : 0;
  }
  return 0;
}

}  // namespace nfs::local
