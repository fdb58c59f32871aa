#include "nfs/local/operations/attributes.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/edit.h"
#include "nfs/local/operations/open.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/transient.h"

namespace nfs::local {
namespace {

using How = fs::NewTime::How;

bool is_valid(const fs::NewTime& time) {
  return time.how != How::kGiven || time.time.nanoseconds < std::nano::den;
}

timespec timespec_of(const fs::NewTime& time) {
  if (time.how == How::kGiven) return {time.time.seconds, time.time.nanoseconds};
  return {0, time.how == How::kNow ? UTIME_NOW : UTIME_OMIT};
}

fs::Result<void> set_size_through(const Admission& admission, const fs::OpenFile& open,
                                  uint64_t size_bytes) {
  if (!open.may_move_data(fs::DataAccess::kWrite)) return fs::Failure::kAccessDenied;
  if (size_bytes > INT64_MAX) return fs::Failure::kTooLarge;
  const int writer = static_cast<const CachedFile&>(*open.pin()).data().writer();
  return admission.user.act(
      [&] { return checked(::ftruncate(writer, static_cast<off_t>(size_bytes))); });
}

fs::Result<void> set_size(const Admission& admission, const FoundFile& file,
                          const fs::NewAttributes& wanted) {
  if (wanted.writer != nullptr)
    return set_size_through(admission, *wanted.writer, *wanted.size_bytes);
  const auto open = open_found(admission, file, fs::DataAccess::kWrite, fs::DataAccess::kNone,
                               fs::OpenFor::kData);
  if (!open) return open.error();
  return set_size_through(admission, *open, *wanted.size_bytes);
}

fs::Result<void> set_owner_and_mode(const FoundFile& file, const fs::NewAttributes& wanted) {
  const int fd = file.cached->fd();
  const bool sets_owner = wanted.uid || wanted.gid;
  if (sets_owner && ::fchownat(fd, "", wanted.uid.value_or(UINT32_MAX),
                               wanted.gid.value_or(UINT32_MAX), AT_EMPTY_PATH) != 0) {
    return last_failure();
  }
  if (!wanted.mode || file.attributes.type == fs::FileType::kSymlink) return {};
  mode_t mode = *wanted.mode & ALLPERMS;
  if (sets_owner && file.attributes.type != fs::FileType::kDirectory) {
    // A new owner ends a program's privileges, even if the same call names them.
    mode &= ~((mode & S_IXGRP) != 0 ? S_ISUID | S_ISGID : S_ISUID);
  }
  return checked(::chmod(ProcPath(fd).c_str(), mode));
}

fs::Result<void> set_times(const Admission& admission, const FoundFile& file,
                           const fs::NewAttributes& wanted) {
  if (wanted.accessed.how == How::kKeep && wanted.modified.how == How::kKeep) return {};
  const std::array times{timespec_of(wanted.accessed), timespec_of(wanted.modified)};
  const auto set = [&] {
    return checked(::utimensat(file.cached->fd(), "", times.data(), AT_EMPTY_PATH));
  };
  const bool only_to_now = wanted.accessed.how != How::kGiven && wanted.modified.how != How::kGiven;
  if (!only_to_now || wanted.accessed.how == wanted.modified.how ||
      admission.user.owns(file.attributes)) {
    return admission.user.act(set);
  }
  // Whoever may write may set one time to now, as a client's truncate does. utimensat allows that
  // only for both at once.
  if (wanted.size_bytes && wanted.modified.how == How::kNow) return {};
  const auto permitted = ask_kernel(admission.user, *file.cached, mode_bit(W_OK));
  if (!permitted) return permitted.error();
  if (auto allowed = permitted->check(W_OK); !allowed) return allowed;
  return set();
}

// Setting attributes twice does no harm. But once some are set, a retry would fail its guard.
fs::Result<void> apply_guarded(const Admission& admission, const FoundFile& file,
                               const fs::NewAttributes& wanted, const fs::Time& guard) {
  const auto before = file.cached->attributes();
  if (!before) return before.error();
  if (before->changed != guard) return fs::Failure::kGuardMismatch;
  const auto apply = [&] { return apply_attributes(admission, file, wanted); };
  auto applied = apply();
  if (applied || applied.error() != fs::Failure::kTryLater) return applied;
  const auto now = file.cached->attributes();
  return now && now->changed == guard ? applied : despite_shortage(apply);
}

fs::Result<void> change_attributes(AdmittedFile& file, const fs::NewAttributes& wanted,
                                   const std::optional<fs::Time>& guard, fs::Change& change) {
  Edit edit(file, change);
  if (auto begun = edit.begin(); !begun) return begun;
  {
    const std::lock_guard lock(edit.cached().attribute_mutex());
    auto applied = guard ? apply_guarded(file.admission, edit.found(), wanted, *guard)
                         : apply_attributes(file.admission, edit.found(), wanted);
    if (!applied || !changes_anything(wanted)) return applied;
  }
  return edit.commit();
}

}  // namespace

bool changes_anything(const fs::NewAttributes& wanted) {
  return wanted.mode || wanted.uid || wanted.gid || wanted.size_bytes ||
         wanted.accessed.how != How::kKeep || wanted.modified.how != How::kKeep;
}

fs::Result<void> apply_attributes(const Admission& admission, const FoundFile& file,
                                  const fs::NewAttributes& wanted) {
  if (!is_valid(wanted.accessed) || !is_valid(wanted.modified)) return fs::Failure::kInvalid;
  if (wanted.size_bytes) {
    if (auto set = set_size(admission, file, wanted); !set) return set;
  }
  if (wanted.uid || wanted.gid || wanted.mode) {
    auto set = admission.user.act([&] { return set_owner_and_mode(file, wanted); });
    if (!set) return set;
  }
  return set_times(admission, file, wanted);
}

LocalFileSystem::Async<void> LocalFileSystem::set_attributes(const fs::FileRef& file,
                                                             const fs::NewAttributes& attributes,
                                                             const std::optional<fs::Time>& guard,
                                                             fs::Change& change) {
  AdmittedFile& admitted = AdmittedFile::of(file);
  return run(admitted.admission, Work::kLong,
             [&] { return change_attributes(admitted, attributes, guard, change); });
}

}  // namespace nfs::local
