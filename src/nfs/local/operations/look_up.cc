// Finding a file by its name.
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/child.h"
#include "nfs/local/operations/open.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/name.h"
#include "nfs/local/posix/status.h"
#include "nfs/local/worker_thread.h"

namespace nfs::local {
namespace {

// Whether the server can search every directory, and its own check says all that the file system
// would. If not, a name is opened as the user.
bool searches_as_server(const Volume& volume) {
  return volume.opens_handles() && volume.quirks().quick_status;
}

// Goes no further than the kernel's cache of names.
fs::Result<io::Fd> open_cached_entry(const CachedFile& directory, const Name& name) {
  if (is_dot_or_dot_dot(name.view())) return kWouldBlock;
  open_how how{.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_NO_XDEV};
  if (!directory.volume().quirks().in_memory) how.resolve |= RESOLVE_CACHED;
  io::Fd fd(
      static_cast<int>(::syscall(SYS_openat2, directory.fd(), name.c_str(), &how, sizeof how)));
  if (!fd) return errno == ENOENT ? fs::Failure::kNotFound : kWouldBlock;
  return fd;
}

fs::Result<fs::Entry> keep_if_room(const Admission& admission, const CachedFile& directory,
                                   const Name& name, fs::Result<Child> child) {
  if (!child) return child.error();
  const fs::Entry entry = child->file.entry;
  const bool has_room =
      !on_worker_thread() || admission.resources.open_files.has_room_at_once(child->file.inode);
  if (has_room && !is_dot_or_dot_dot(name.view()))
    keep_open(admission, directory, std::move(*child));
  return entry;
}

fs::Result<fs::Entry> search_on_loop(const Admission& admission, const CachedFile& directory,
                                     const Name& name) {
  auto fd = open_cached_entry(directory, name);
  if (!fd) return fd.error();
  const Volume& volume = directory.volume();
  if (!volume.is_plain()) {
    return keep_if_room(admission, directory, name,
                        identify_child(directory, name.view(), std::move(*fd)));
  }
  struct stat status;
  if (!read_status(fd->get(), status)) return last_failure();
  // Both files are open, so one inode number means one file.
  const CachedFileRef known =
      admission.resources.open_files.find(state::FileKey{status.st_dev, status.st_ino});
  if (known && &known->volume() == &volume &&
      claimed_kind(known->handle()) == Proof::Kind::kKernelHandle) {
    return fs::Entry{known->handle(), known->attributes_from(status)};
  }
  const auto file = volume.identify_inside(fd->get(), status);
  if (!file) return file.error();
  return keep_if_room(admission, directory, name, Child{std::move(*fd), *file});
}

fs::Result<fs::Entry> look_up_in(AdmittedFile& directory, std::string_view text,
                                 std::optional<fs::Attributes>& directory_attributes) {
  if (auto found = directory.find_directory(); !found) return found.error();
  const Admission& admission = directory.admission;
  directory_attributes = directory.found().attributes;
  const auto name = Name::from(text);
  if (!name) return name.error();
  const CachedFile& cached = *directory.found().cached;
  const auto open = [&] { return open_child(cached, name->c_str()); };
  if (!searches_as_server(admission.volume())) {
    return keep_if_room(admission, cached, *name, admission.user.act(open));
  }
  if (auto allowed = check_search(admission, directory.found()); !allowed) return allowed.error();
  if (on_worker_thread()) return search_on_loop(admission, cached, *name);
  return keep_if_room(admission, cached, *name, open());
}

}  // namespace

LocalFileSystem::Async<fs::Entry> LocalFileSystem::look_up(
    const fs::FileRef& directory, std::string_view name,
    std::optional<fs::Attributes>& directory_attributes) {
  AdmittedFile& admitted = AdmittedFile::of(directory);
  if (admitted.covered_by != nullptr) {
    directory_attributes = admitted.covered_by->covered.attributes;
    auto entry = co_await look_up_in_covered(admitted, name);
    co_return std::move(entry);
  }
  const Work work = searches_as_server(admitted.admission.volume()) ? Work::kStatus : Work::kLong;
  const auto step = [&] { return look_up_in(admitted, name, directory_attributes); };
  auto entry = co_await run(admitted.admission, work, step);
  const std::optional<Nesting>& nesting = admitted.admission.served->nesting;
  if (!entry && entry.error() == fs::Failure::kCrossDevice) {
    entry = co_await look_up_mount_point(admitted, name);
  } else if (entry && nesting && name == ".." && admitted.found().cached->is_root()) {
    entry = co_await entry_of(admitted.caller, nesting->parent_directory);
  }
  co_return std::move(entry);
}

}  // namespace nfs::local
