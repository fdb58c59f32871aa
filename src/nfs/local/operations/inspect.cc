// The questions about one file that change nothing and need no data descriptor.
#include <sys/statvfs.h>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/acls.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/open.h"
#include "nfs/local/posix/errors.h"

namespace nfs::local {
namespace {

struct RightRule {
  fs::Rights right;
  int directory_mode;  // 0: the right means nothing there.
  int file_mode;
};

constexpr std::array kRightRules{
    RightRule{fs::kMayRead, R_OK, R_OK},          RightRule{fs::kMayLookUp, X_OK, 0},
    RightRule{fs::kMayModify, W_OK | X_OK, W_OK}, RightRule{fs::kMayExtend, W_OK | X_OK, W_OK},
    RightRule{fs::kMayDelete, W_OK | X_OK, 0},    RightRule{fs::kMayExecute, 0, X_OK},
    RightRule{fs::kMayReadXattrs, R_OK, R_OK},    RightRule{fs::kMayWriteXattrs, W_OK, W_OK},
};

Modes modes_of_rule(const RightRule& rule, fs::FileType type) {
  const int mode = type == fs::FileType::kDirectory ? rule.directory_mode : rule.file_mode;
  return mode == 0 ? 0 : mode_bit(mode);
}

// What xattr(7) forbids whatever the permissions are.
fs::Rights barred_xattr_rights(const User& user, const fs::Attributes& file) {
  if (file.type == fs::FileType::kRegular) return 0;
  if (file.type != fs::FileType::kDirectory) return fs::kMayReadXattrs | fs::kMayWriteXattrs;
  const bool is_sticky = (file.mode & S_ISVTX) != 0;
  return is_sticky && !user.owns(file) && !user.is_root() ? fs::kMayWriteXattrs : 0;
}

fs::Result<fs::Granted> grant(AdmittedFile& file, fs::Rights wanted) {
  if (auto found = file.find(); !found) return found.error();
  const fs::FileType type = file.found().attributes.type;
  wanted &= ~barred_xattr_rights(file.admission.user, file.found().attributes);
  Modes modes = 0;
  for (const RightRule& rule : kRightRules) {
    if ((wanted & rule.right) != 0) modes |= modes_of_rule(rule, type);
  }
  const auto permitted = permitted_of(file.admission, file.found(), modes);
  if (!permitted) return permitted.error();

  // Writing to a device or a FIFO happens on the client, and changes nothing here.
  const bool stored_here = type == fs::FileType::kRegular || type == fs::FileType::kDirectory;
  if (stored_here && file.admission.is_read_only()) {
    wanted &= ~(fs::kMayModify | fs::kMayExtend | fs::kMayDelete | fs::kMayWriteXattrs);
  }
  fs::Rights rights = fs::kMayListXattrs;  // It takes no permission.
  for (const RightRule& rule : kRightRules) {
    if ((permitted->allowed & modes_of_rule(rule, type)) != 0) rights |= rule.right;
  }
  return fs::Granted{rights & wanted, file.found().attributes};
}

fs::Result<fs::Usage> usage_of(const CachedFile& file) {
  struct statvfs status{};
  if (::fstatvfs(file.fd(), &status) != 0) return last_failure();
  return fs::Usage{.total_bytes = status.f_blocks * status.f_frsize,
                   .free_bytes = status.f_bfree * status.f_frsize,
                   .available_bytes = status.f_bavail * status.f_frsize,
                   .total_files = status.f_files,
                   .free_files = status.f_ffree,
                   .available_files = status.f_favail};
}

fs::Result<fs::Limits> limits_of(const Volume& volume, const VolumeFeatures& features) {
  constexpr long kLeastLinks = 255;  // glibc guesses lower for file systems that have no limit.
  const int root = volume.root_fd();
  const long name_bytes = ::fpathconf(root, _PC_NAME_MAX);
  if (name_bytes < 0) return last_failure();
  return fs::Limits{
      .max_file_bytes = volume.quirks().max_file_bytes,
      .max_links = static_cast<uint32_t>(std::max(::fpathconf(root, _PC_LINK_MAX), kLeastLinks)),
      .max_name_bytes = static_cast<uint32_t>(std::min<long>(name_bytes, fs::kMaxNameBytes)),
      .has_xattrs = features.has_xattrs,
      .has_acls = features.has_acls,
      .clone_block_bytes = features.clone_block_bytes};
}

fs::Result<fs::FileInfo> describe(AdmittedFile& file, fs::AttributeMask mask,
                                  VolumeFeatureCache& features) {
  if (auto found = file.find(); !found) return found.error();
  fs::FileInfo info{file.found().attributes};
  if ((mask & fs::kWithUsage) != 0) {
    const auto usage = usage_of(*file.found().cached);
    if (!usage) return usage.error();
    info.usage = *usage;
  }
  if ((mask & fs::kWithLimits) != 0) {
    const auto limits =
        limits_of(file.admission.volume(), features.of(file.admission.shared_volume()));
    if (!limits) return limits.error();
    info.limits = *limits;
  }
  if ((mask & fs::kWithAcls) != 0) {
    auto acls = read_acls(file.found());
    if (!acls) return acls.error();
    info.acls = std::move(*acls);
  }
  return info;
}

fs::Result<fs::DataRead> read_target(AdmittedFile& link, std::span<std::byte> into) {
  if (auto found = link.find(); !found) return found.error();
  const fs::Attributes& attributes = link.found().attributes;
  if (attributes.type != fs::FileType::kSymlink) return fs::Failure::kWrongType;
  const ssize_t size = ::readlinkat(link.found().cached->fd(), "",
                                    reinterpret_cast<char*>(into.data()), into.size());
  if (size < 0) return last_failure();
  return fs::DataRead{static_cast<uint32_t>(size), true, attributes};
}

}  // namespace

LocalFileSystem::Async<fs::FileInfo> LocalFileSystem::get_attributes(const fs::FileRef& file,
                                                                     fs::AttributeMask mask) {
  AdmittedFile& admitted = AdmittedFile::of(file);
  if (admitted.covered_by != nullptr) return describe_covered(admitted, mask);
  const Work work = mask == fs::kBasicAttributes ? Work::kStatus : Work::kBrief;
  return run(admitted.admission, work,
             [this, &admitted, mask] { return describe(admitted, mask, volume_features_); });
}

LocalFileSystem::Async<fs::Granted> LocalFileSystem::access(const fs::FileRef& file,
                                                            fs::Rights wanted) {
  AdmittedFile& admitted = AdmittedFile::of(file);
  if (admitted.covered_by != nullptr) return access_covered(admitted, wanted);
  return run(admitted.admission, Work::kStatus,
             [&admitted, wanted] { return grant(admitted, wanted); });
}

LocalFileSystem::Async<fs::DataRead> LocalFileSystem::read_link(const fs::FileRef& link,
                                                                std::span<std::byte> into) {
  AdmittedFile& admitted = AdmittedFile::of(link);
  return run(admitted.admission, Work::kBrief,
             [&admitted, into] { return read_target(admitted, into); });
}

}  // namespace nfs::local
