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

#include <algorithm>
#include <array>
#include <cstring>

#include "nfs/local/handles/kernel_handle.h"
#include "nfs/local/handles/mount_description.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/directory_reader.h"
#include "nfs/local/posix/status.h"

namespace nfs::local {
namespace {

constexpr uint32_t kZfsMagic = 0x2fc12fc1;

// Others whose handles have a generation, or that never use an inode number again. SMB has no
// handles, but its birth times are the server's.
constexpr auto kOthersWithLastingIds = std::to_array<uint32_t>({
    CEPH_SUPER_MAGIC,  CIFS_SUPER_MAGIC,  EROFS_SUPER_MAGIC_V1, ISOFS_SUPER_MAGIC,
    JFFS2_SUPER_MAGIC, NILFS_SUPER_MAGIC, OCFS2_SUPER_MAGIC,    REISERFS_SUPER_MAGIC,
    SMB2_SUPER_MAGIC,  SQUASHFS_MAGIC,    UDF_SUPER_MAGIC,
    0xca451a4e,  // bcachefs
    0x19830326,  // BeeGFS
    0x01161970,  // GFS2
    0x47504653,  // GPFS
    0x3153464a,  // JFS
    0x0bd00bd0,  // Lustre
    0x7366746e,  // ntfs3
    0xa501fcf5,  // VxFS
});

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

// For a file system that may ask a daemon or another machine.
io::SysResult<void> add_foreign_quirks(int root, uint32_t type, FileSystemQuirks& quirks) {
  quirks.quick_status = false;
  quirks.stable_cookies = false;
  if (type == NFS_SUPER_MAGIC) {
    quirks.long_handles = true;
    quirks.hides_open_files = true;
  } else if (type == FUSE_SUPER_MAGIC) {
    quirks.file_ids = FileIds::kUpToDaemon;
    quirks.hides_open_files = true;
    struct statx status{};
    if (!read_status(root, status)) return io::Errno{errno};
    const auto mount = MountDescription::of(status.stx_mnt_id);
    if (!mount) return mount.error();
    quirks.merges_directories = mount->type == "fuse.mergerfs";
  } else if (type == MSDOS_SUPER_MAGIC || type == EXFAT_SUPER_MAGIC) {
    quirks.file_ids = FileIds::kMadeUp;
  } else if (std::ranges::count(kOthersWithLastingIds, type) == 0) {
    quirks.file_ids = FileIds::kUnknown;
  }
  return {};
}

}  // namespace

// A daemon that has no inode numbers shows its node ids, which the kernel's handle begins with.
bool has_lasting_inode(int fd, uint64_t inode, const FileSystemQuirks& quirks) {
  if (quirks.file_ids != FileIds::kUpToDaemon) return quirks.file_ids != FileIds::kMadeUp;
  KernelHandle handle;
  std::array<uint32_t, 2> halves{};
  if (!handle.read(fd, 0) && !handle.read(fd, KernelHandle::kForComparing)) return false;
  std::memcpy(halves.data(), handle.bytes.data(), sizeof halves);
  return inode != (uint64_t{halves[0]} << 32 | halves[1]);
}

bool is_name_of_hidden_file(std::string_view name) {
  return name.starts_with(".fuse_hidden") || name.starts_with(".ghost-ntfs-3g-") ||
         name.starts_with(".nfs");
}

bool shows_whole_file_system(uint64_t mount_id) {
  const auto mount = MountDescription::of(mount_id);
  return mount && mount->root == "/";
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
    default:
      const auto added = add_foreign_quirks(root, static_cast<uint32_t>(status.f_type), quirks);
      if (!added) return added.error();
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
