#include "nfs/local/identity/permission_cache.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "nfs/fs/scatter.h"
#include "nfs/local/posix/acl_names.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/status.h"
#include "nfs/local/posix/transient.h"
#include "nfs/local/worker_thread.h"

namespace nfs::local {
namespace {

// For what a file's status does not show: its immutable flag, a security module's rules, the
// mount's flags, and a change of which the kernel has stamped the time but not yet done the rest.
constexpr auto kAnswerLifetime = std::chrono::milliseconds(250);

// Every warm call of a user who is not the owner reads this clock, which is the cheapest.
std::chrono::nanoseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

// For the thread's credentials.
fs::Result<void> check_mode(const CachedFile& file, int mode) {
  // Without AT_EACCESS the kernel would check the real user, and glibc may emulate the flag.
  return checked(::syscall(SYS_faccessat2, file.fd(), "", mode, AT_EMPTY_PATH | AT_EACCESS));
}

bool means_no_acl(ssize_t size) { return size < 0 && (errno == ENODATA || errno == EOPNOTSUPP); }

ssize_t acl_size(const CachedFile& file) {
  return ::getxattr(ProcPath(file.fd()).c_str(), kAccessAclName, nullptr, 0);
}

// Of R_OK, W_OK and X_OK, what a regular file's mode gives if it has no ACL.
int allowed_by_mode(const User& user, const fs::Attributes& file) {
  if (user.overrides_modes()) {
    return R_OK | W_OK | ((file.mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0 ? X_OK : 0);
  }
  const int shift = user.owns(file) ? 6 : user.is_in_group(file.gid) ? 3 : 0;
  return static_cast<int>(file.mode >> shift & S_IRWXO);
}

bool agrees_with_mode(const User& user, const fs::Attributes& file, Modes asked, Modes allowed) {
  const int bits = allowed_by_mode(user, file);
  Modes expected = 0;
  for (int mode = 1; mode <= (R_OK | W_OK | X_OK); ++mode) {
    if ((mode & bits) == mode) expected |= mode_bit(mode);
  }
  return (expected & asked) == allowed;
}

// noexec is about programs that run on the server, and the kernel's server ignores it too.
fs::Result<void> check_execute_despite_mount(const User& user, const CachedFile& file) {
  const auto attributes = file.attributes();
  if (!attributes) return attributes.error();
  if (attributes->type != fs::FileType::kRegular) return fs::Failure::kAccessDenied;
  if (!user.overrides_modes() && !user.owns(*attributes)) {
    const ssize_t size = acl_size(file);
    // Executing implies reading, so where an ACL may say otherwise the kernel must allow that.
    if (!means_no_acl(size)) {
      if (size < 0 && is_transient(last_failure())) return last_failure();
      if ((attributes->mode & (S_IXGRP | S_IXOTH)) == 0) return fs::Failure::kAccessDenied;
      return check_mode(file, R_OK);
    }
  }
  if ((allowed_by_mode(user, *attributes) & X_OK) == 0) return fs::Failure::kAccessDenied;
  return {};
}

// An ACL gives the owner the mode's bits too. All else that can refuse, such as the immutable flag,
// a read-only mount or a security module, refuses the server as well. So if the kernel allows the
// server, the mode decides, and the thread need not switch. None if that does not settle it.
std::optional<Permitted> judge_owner(const User& user, const FoundFile& file, Modes asked) {
  const Volume& volume = file.cached->volume();
  if (!user.needs_switch() || user.is_root() || !user.owns(file.attributes) || !volume.is_plain()) {
    return std::nullopt;
  }
  const int bits = allowed_by_mode(user, file.attributes);
  Permitted permitted;
  permitted.refusals.fill(fs::Failure::kAccessDenied);
  int in_question = 0;
  for (int mode = 1; mode <= (R_OK | W_OK | X_OK); ++mode) {
    if ((asked & mode_bit(mode)) == 0) continue;
    in_question |= mode;
    if ((mode & bits) == mode) permitted.allowed |= mode_bit(mode);
  }
  const bool executes_here = (bits & X_OK) != 0 && !volume.quirks().no_exec;
  if (!check_mode(*file.cached, executes_here ? in_question : in_question & ~X_OK)) {
    return std::nullopt;
  }
  return permitted;
}

fs::Result<Permitted> judge(const User& user, const FoundFile& file, Modes asked) {
  if (const auto permitted = judge_owner(user, file, asked)) return *permitted;
  if (on_worker_thread() && user.needs_switch()) return kWouldBlock;
  return ask_kernel(user, *file.cached, asked);
}

// Asked only of files that are being written, whose time of change never settles.
bool is_written_without_acl(const CachedFile& file) {
  const int writer = file.data().writer();
  return writer >= 0 && means_no_acl(::fgetxattr(writer, kAccessAclName, nullptr, 0));
}

// Has the kernel cache the ACL, so that later checks cannot block.
void load_acl(CachedFile& file) {
  if (file.acl_is_loaded) return;
  if (acl_size(file) >= 0 || last_failure() != fs::Failure::kTryLater) file.acl_is_loaded = true;
}

}  // namespace

fs::Result<Permitted> ask_kernel(const User& user, const CachedFile& file, Modes wanted) {
  Permitted permitted;
  const auto acted = user.act([&]() -> fs::Result<void> {
    for (int mode = 1; mode <= (R_OK | W_OK | X_OK); ++mode) {
      if ((wanted & mode_bit(mode)) == 0) continue;
      auto allowed = check_mode(file, mode);
      if (!allowed && mode == X_OK && file.volume().quirks().no_exec) {
        allowed = check_execute_despite_mount(user, file);
      }
      if (allowed) {
        permitted.allowed |= mode_bit(mode);
      } else if (is_transient(allowed.error())) {
        return allowed;
      } else {
        permitted.refusals[mode] = allowed.error();
      }
    }
    return {};
  });
  if (!acted && is_transient(acted.error())) return acted.error();
  if (!acted) permitted.refusals.fill(acted.error());
  return permitted;
}

bool PermissionCache::Remembered::holds_for(const User& user, const FoundFile& file) const {
  const fs::Attributes& now = file.attributes;
  if (file_serial != file.cached->serial() || mode != now.mode || uid != now.uid ||
      gid != now.gid || identity != user.identity() || coarse_time() >= expiry) {
    return false;
  }
  return changed == now.changed || (follows_mode && is_written_without_acl(*file.cached));
}

std::optional<Permitted> PermissionCache::recall(const User& user, const FoundFile& file,
                                                 Modes wanted) {
  const std::lock_guard lock(mutex_);
  const Remembered& slot = slot_of(user, *file.cached);
  if ((slot.asked & wanted) != wanted || !slot.holds_for(user, file)) return std::nullopt;
  return slot.permitted;
}

fs::Result<Permitted> PermissionCache::ask_anew(const User& user, const FoundFile& file,
                                                Modes wanted) {
  CachedFile& cached = *file.cached;
  load_acl(cached);
  // A client mixes reads, writes and ACCESS calls, which should not push each other out.
  const Modes asked = wanted | asked_earlier(user, cached);
  const fs::Attributes& before = file.attributes;
  Remembered answer{cached.serial(), user.identity(), before.mode, before.uid, before.gid};
  if (has_settled(before.changed)) answer.changed = before.changed;
  answer.expiry = coarse_time() + kAnswerLifetime;
  const auto permitted = judge(user, file, asked);
  if (!permitted) return permitted.error();
  answer.asked = asked;
  answer.permitted = *permitted;
  answer.follows_mode = agrees_with_mode(user, before, asked, permitted->allowed);

  // The answer may be about permissions that were set after `before` was read.
  if (answer.changed) {
    const auto after = cached.attributes();
    if (!after || after->mode != before.mode || after->uid != before.uid ||
        after->gid != before.gid || after->changed != before.changed) {
      answer.changed.reset();
    }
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
