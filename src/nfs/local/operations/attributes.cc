// Setting attributes, and the questions about one file that need no data descriptor.
#include <fcntl.h>
#include <sys/statvfs.h>

#include "nfs/local/operations.h"

namespace nfs::local::operations {
namespace {

using How = fs::NewTime::How;

bool is_valid(const fs::NewTime& time) {
  return time.how != How::kGiven || time.time.nanoseconds < std::nano::den;
}

timespec timespec_of(const fs::NewTime& time) {
  if (time.how == How::kGiven) return {time.time.seconds, time.time.nanoseconds};
  return {0, time.how == How::kNow ? UTIME_NOW : UTIME_OMIT};
}

fs::Result<void> set_size(const Request& request, const FoundFile& file, uint64_t size_bytes) {
  const auto writer = open_for(request, file, Use::kWrite);
  if (!writer) return writer.error();
  if (size_bytes > INT64_MAX) return fs::Failure::kTooLarge;
  return request.as_caller(
      [&] { return checked(::ftruncate(*writer, static_cast<off_t>(size_bytes))); });
}

fs::Result<void> set_owner_and_mode(const FoundFile& file, const fs::NewAttributes& wanted) {
  const int fd = file.node->fd();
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

fs::Result<void> set_times(const Request& request, const FoundFile& file,
                           const fs::NewAttributes& wanted) {
  if (wanted.accessed.how == How::kKeep && wanted.modified.how == How::kKeep) return {};
  const std::array times{timespec_of(wanted.accessed), timespec_of(wanted.modified)};
  const auto set = [&] {
    return checked(::utimensat(file.node->fd(), "", times.data(), AT_EMPTY_PATH));
  };
  const bool only_to_now = wanted.accessed.how != How::kGiven && wanted.modified.how != How::kGiven;
  if (!only_to_now || wanted.accessed.how == wanted.modified.how || request.owns(file.attributes)) {
    return request.as_caller(set);
  }
  // Whoever may write may set one time to now, as a client's truncate does. utimensat allows that
  // only for both at once.
  if (wanted.size_bytes && wanted.modified.how == How::kNow) return {};
  auto allowed = request.as_caller([&] { return check_mode(*file.node, W_OK); });
  if (!allowed) return allowed;
  return set();
}

}  // namespace

bool changes_anything(const fs::NewAttributes& wanted) {
  return wanted.mode || wanted.uid || wanted.gid || wanted.size_bytes ||
         wanted.accessed.how != How::kKeep || wanted.modified.how != How::kKeep;
}

fs::Result<void> apply_attributes(const Request& request, const FoundFile& file,
                                  const fs::NewAttributes& wanted) {
  if (!is_valid(wanted.accessed) || !is_valid(wanted.modified)) return fs::Failure::kInvalid;
  if (wanted.size_bytes) {
    if (auto set = set_size(request, file, *wanted.size_bytes); !set) return set;
  }
  if (wanted.uid || wanted.gid || wanted.mode) {
    auto set = request.as_caller([&] { return set_owner_and_mode(file, wanted); });
    if (!set) return set;
  }
  return set_times(request, file, wanted);
}

fs::Result<void> set_attributes(const Request& request, const fs::Handle& handle,
                                const fs::NewAttributes& wanted,
                                const std::optional<fs::Time>& guard, fs::Change& change) {
  Edit edit(request, handle, change);
  if (auto opened = edit.open(); !opened) return opened;
  {
    const std::lock_guard lock(edit.node().attribute_mutex());
    if (guard) {
      const auto now = edit.node().attributes();
      if (!now) return now.error();
      if (now->changed != *guard) return fs::Failure::kGuardMismatch;
    }
    if (!changes_anything(wanted)) return {};
    if (auto applied = apply_attributes(request, edit.file(), wanted); !applied) return applied;
  }
  return edit.commit();
}

fs::Result<fs::DataRead> read_link(const Request& request, const fs::Handle& handle,
                                   std::span<std::byte> into) {
  const auto link = resolve(request, handle);
  if (!link) return link.error();
  if (link->attributes.type != fs::FileType::kSymlink) return fs::Failure::kInvalid;
  const ssize_t size =
      ::readlinkat(link->node->fd(), "", reinterpret_cast<char*>(into.data()), into.size());
  if (size < 0) return last_failure();
  return fs::DataRead{static_cast<uint32_t>(size), true, link->attributes};
}

fs::Result<fs::Usage> usage(const Request& request, const fs::Handle& handle) {
  const auto file = resolve(request, handle);
  if (!file) return file.error();
  struct statvfs status{};
  if (::fstatvfs(file->node->fd(), &status) != 0) return last_failure();
  return fs::Usage{.total_bytes = status.f_blocks * status.f_frsize,
                   .free_bytes = status.f_bfree * status.f_frsize,
                   .available_bytes = status.f_bavail * status.f_frsize,
                   .total_files = status.f_files,
                   .free_files = status.f_ffree,
                   .available_files = status.f_favail,
                   .attributes = file->attributes};
}

fs::Result<fs::Limits> limits(const Request& request, const fs::Handle& handle) {
  const auto file = resolve(request, handle);
  if (!file) return file.error();
  constexpr long kLeastLinks = 255;  // glibc guesses lower for file systems that have no limit.
  const int root = request.volume().root_fd();
  const long name_bytes = ::fpathconf(root, _PC_NAME_MAX);
  if (name_bytes < 0) return last_failure();
  return fs::Limits{
      .max_file_bytes = request.volume().quirks().max_file_bytes,
      .max_links = static_cast<uint32_t>(std::max(::fpathconf(root, _PC_LINK_MAX), kLeastLinks)),
      .max_name_bytes = static_cast<uint32_t>(std::min<long>(name_bytes, fs::kMaxNameBytes)),
      .attributes = file->attributes};
}

fs::Result<fs::LockableFile> open_for_locking(const Request& request, const fs::Handle& handle) {
  const auto file = resolve(request, handle);
  if (!file) return file.error();
  const auto readable = check_use(request, *file, Use::kRead);
  if (file->attributes.type != fs::FileType::kRegular) return readable.error();
  const bool writable =
      !request.served->settings.read_only && check_use(request, *file, Use::kWrite);

  // Opening for writing has effects: an overlay copies the file up, and it cannot be executed.
  auto fd = file->node->open_description(writable ? O_RDWR : O_RDONLY);
  if (!fd && fd.error() != fs::Failure::kTryLater) fd = file->node->open_description(O_RDONLY);
  if (!fd) return fd.error();
  return fs::LockableFile{std::move(*fd), file->attributes, readable.ok(), writable};
}

}  // namespace nfs::local::operations
