// Finding a file by its name.
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/child.h"
#include "nfs/local/operations/open.h"
#include "nfs/local/posix/name.h"
#include "nfs/local/worker_thread.h"

namespace nfs::local {
namespace {

// Whether the server can search every directory, and its own check says all that the file system
// would. If not, a name is opened as the user.
bool searches_as_server(const Volume& volume) {
  return volume.opens_handles() && volume.quirks().quick_status;
}

// Goes no further than the kernel's cache of names.
fs::Result<Child> open_cached_child(const CachedFile& directory, const Name& name) {
  if (is_dot_or_dot_dot(name.view())) return kWouldBlock;
  open_how how{.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_NO_XDEV};
  if (!directory.volume().quirks().in_memory) how.resolve |= RESOLVE_CACHED;
  io::Fd fd(
      static_cast<int>(::syscall(SYS_openat2, directory.fd(), name.c_str(), &how, sizeof how)));
  if (!fd) return errno == ENOENT ? fs::Failure::kNotFound : kWouldBlock;
  return identify_child(directory, name.view(), std::move(fd));
}

fs::Result<Child> search(const Admission& admission, const FoundFile& directory, const Name& name) {
  const CachedFile& cached = *directory.cached;
  if (!searches_as_server(admission.volume())) {
    return admission.user.act([&] { return open_child(cached, name.c_str()); });
  }
  if (auto allowed = check_search(admission, directory); !allowed) return allowed.error();
  return on_worker_thread() ? open_cached_child(cached, name) : open_child(cached, name.c_str());
}

fs::Result<fs::Entry> look_up_in(AdmittedFile& directory, std::string_view name,
                                 std::optional<fs::Attributes>& directory_attributes) {
  if (auto found = directory.find_directory(); !found) return found.error();
  const Admission& admission = directory.admission;
  directory_attributes = directory.found().attributes;
  const auto checked_name = Name::from(name);
  if (!checked_name) return checked_name.error();
  auto child = search(admission, directory.found(), *checked_name);
  if (!child) return child.error();
  const fs::Entry entry = child->file.entry;
  const bool has_room =
      !on_worker_thread() || admission.resources.open_files.has_room_at_once(child->file.inode);
  if (has_room && !is_dot_or_dot_dot(name)) {
    keep_open(admission, *directory.found().cached, std::move(*child));
  }
  return entry;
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
