#include "nfs/local/identity/permission_cache.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "nfs/fs/scatter.h"
#include "nfs/local/posix/acl_names.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/status.h"

namespace nfs::local {
namespace {

// For the thread's credentials.
fs::Result<void> check_mode(const CachedFile& file, int mode) {
  // Without AT_EACCESS the kernel would check the real user, and glibc may emulate the flag.
  return checked(::syscall(SYS_faccessat2, file.fd(), "", mode, AT_EMPTY_PATH | AT_EACCESS));
}

bool means_no_acl(ssize_t size) { return size < 0 && (errno == ENODATA || errno == EOPNOTSUPP); }

ssize_t acl_size(const CachedFile& file) {
  return ::getxattr(ProcPath(file.fd()).c_str(), kAccessAclName, nullptr, 0);
}

bool mode_lets_execute(const User& user, const CachedFile& file, const fs::Attributes& attributes) {
  const uint32_t mode = attributes.mode;
  if ((mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0) return false;
  if (user.is_root()) return true;
  if (user.owns(attributes)) return (mode & S_IXUSR) != 0;
  // Executing implies reading, so where an ACL may say otherwise the kernel must allow that.
  if (!means_no_acl(acl_size(file))) {
    return (mode & (S_IXGRP | S_IXOTH)) != 0 && check_mode(file, R_OK).ok();
  }
  return (mode & (user.is_in_group(attributes.gid) ? S_IXGRP : S_IXOTH)) != 0;
}

// noexec is about programs that run on the server, and the kernel's server ignores it too.
bool executes_despite_mount(const User& user, const CachedFile& file) {
  if (!file.volume().quirks().no_exec) return false;
  const auto attributes = file.attributes();
  return attributes && attributes->type == fs::FileType::kRegular &&
         mode_lets_execute(user, file, *attributes);
}

// Asked only of files that are being written, whose time of change never settles.
bool is_written_without_acl(const CachedFile& file) {
  const int writer = file.data().writer();
  return writer >= 0 && means_no_acl(::fgetxattr(writer, kAccessAclName, nullptr, 0));
}

// Has the kernel cache the ACL, so that later checks cannot block.
void load_acl(CachedFile& file) {
  if (file.acl_is_loaded) return;
  acl_size(file);
  file.acl_is_loaded = true;
}

}  // namespace

Permitted ask_kernel(const User& user, const CachedFile& file, Modes wanted) {
  Permitted permitted;
  const auto acted = user.act([&]() -> fs::Result<void> {
    for (int mode = 1; mode <= (R_OK | W_OK | X_OK); ++mode) {
      if ((wanted & mode_bit(mode)) == 0) continue;
      const auto allowed = check_mode(file, mode);
      if (allowed || (mode == X_OK && executes_despite_mount(user, file))) {
        permitted.allowed |= mode_bit(mode);
      } else {
        permitted.refusals[mode] = allowed.error();
      }
    }
    return {};
  });
  if (!acted) permitted.refusals.fill(acted.error());
  return permitted;
}

bool PermissionCache::Remembered::holds_for(const User& user, const FoundFile& file) const {
  const fs::Attributes& now = file.attributes;
  if (file_serial != file.cached->serial() || mode != now.mode || uid != now.uid ||
      gid != now.gid || identity != user.identity()) {
    return false;
  }
  return changed == now.changed || (without_acl && is_written_without_acl(*file.cached));
}

std::optional<Permitted> PermissionCache::recall(const User& user, const FoundFile& file,
                                                 Modes wanted) {
  const std::lock_guard lock(mutex_);
  const Remembered& slot = slot_of(user, *file.cached);
  if ((slot.asked & wanted) != wanted || !slot.holds_for(user, file)) return std::nullopt;
  return slot.permitted;
}

Permitted PermissionCache::ask_anew(const User& user, const FoundFile& file, Modes wanted) {
  CachedFile& cached = *file.cached;
  load_acl(cached);
  // A client mixes reads, writes and ACCESS calls, which should not push each other out.
  const Modes asked = wanted | asked_earlier(user, cached);
  const fs::Attributes& before = file.attributes;
  Remembered answer{cached.serial(), user.identity(), before.mode, before.uid, before.gid};
  if (has_settled(before.changed)) answer.changed = before.changed;
  answer.without_acl = is_written_without_acl(cached);
  answer.permitted = ask_kernel(user, cached, asked);

  // The answer may be about permissions that were set after `before` was read.
  const auto after = cached.attributes();
  if (after && after->mode == before.mode && after->uid == before.uid && after->gid == before.gid) {
    answer.asked = asked;
  }
  const std::lock_guard lock(mutex_);
  slot_of(user, cached) = answer;
  return answer.permitted;
}

PermissionCache::Remembered& PermissionCache::slot_of(const User& user, const CachedFile& file) {
  return slots_[(file.serial() + fs::scatter(user.identity().uid())) % slots_.size()];
}

Modes PermissionCache::asked_earlier(const User& user, const CachedFile& file) {
  const std::lock_guard lock(mutex_);
  const Remembered& slot = slot_of(user, file);
  return slot.file_serial == file.serial() ? slot.asked : 0;
}

}  // namespace nfs::local
