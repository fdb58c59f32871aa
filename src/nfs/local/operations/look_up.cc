// Finding files: by a MOUNT path, and by name.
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

// As the server, like the kernel's mountd: the client's root does the mounting, for its users.
fs::Result<fs::Handle> walk_down(AdmittedFile& root, std::span<const std::string_view> below) {
  if (auto found = root.find_directory(); !found) return found.error();
  CachedFileRef at = root.found().cached;
  for (const std::string_view component : below) {
    const auto name = Name::from(component);
    if (!name) return name.error();
    if (component == "..") return fs::Failure::kAccessDenied;
    auto child = open_child(*at, name->c_str());
    if (!child) return child.error();
    if (child->file.entry.attributes.type != fs::FileType::kDirectory) {
      return fs::Failure::kNotDirectory;
    }
    at = keep_open(root.admission, *at, std::move(*child)).cached;
  }
  return at->handle();
}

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

LocalFileSystem::Async<fs::Handle> LocalFileSystem::mount(const access::Caller& caller,
                                                          std::string_view path) {
  co_await learn_name(caller);
  const std::shared_ptr<const ExportTable>& table = exports_.current();
  std::vector<std::string_view> below;
  const auto served = export_of_path(*table, path, below, caller);
  if (!served) co_return served.error();
  const fs::Handle& root_handle = (*served)->volume->root_handle();
  const auto root =
      AdmittedFile::admit(resources_, permissions_, table, **served, caller, root_handle);
  if (!root) co_return root.error();
  auto walk = [&] { return walk_down(**root, below); };
  auto handle = co_await run_off_loop((*root)->admission, walk);
  co_return std::move(handle);
}

LocalFileSystem::Async<fs::Entry> LocalFileSystem::look_up(
    const fs::FileRef& directory, std::string_view name,
    std::optional<fs::Attributes>& directory_attributes) {
  AdmittedFile& admitted = AdmittedFile::of(directory);
  const Work work = searches_as_server(admitted.admission.volume()) ? Work::kStatus : Work::kLong;
  return run(admitted.admission, work,
             [&, name] { return look_up_in(admitted, name, directory_attributes); });
}

}  // namespace nfs::local
