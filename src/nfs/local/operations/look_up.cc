// Finding files: by a MOUNT path, by name, and by listing.
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "nfs/local/operations.h"

namespace nfs::local::operations {
namespace {

// One reply's worth of a listing. Runs with the caller's credentials.
class Page {
 public:
  Page(const FoundFile& directory, fs::Details details, fs::DirectorySink& sink)
      : directory_(*directory.node),
        file_id_mark_(directory.attributes.file_id ^ directory.node->inode()),
        details_(details),
        sink_(sink) {}

  // These give true at the end of the directory.
  fs::Result<bool> fill_by_offset(int stream, fs::Cookie start) {
    if (::lseek(stream, static_cast<off_t>(start), SEEK_SET) < 0) return fs::Failure::kBadCookie;
    DirectoryReader reader(stream);
    while (const dirent64* entry = reader.next()) {
      if (!add(entry->d_name, entry->d_ino, static_cast<fs::Cookie>(entry->d_off))) return false;
    }
    if (reader.error() != 0) return failure_of(reader.error());
    return true;
  }

  fs::Result<bool> fill_by_hash(int stream, const fs::Time& changed, fs::Cookie start,
                                const HandleKey& key) {
    return directory_.names().list(stream, changed, start, key,
                                   [this](const char* name, uint64_t inode, fs::Cookie next) {
                                     return add(name, inode, next);
                                   });
  }

 private:
  bool add(const char* name, uint64_t inode, fs::Cookie next) {
    fs::DirectoryEntry entry{name, inode ^ file_id_mark_, next};
    if (directory_.is_root() && entry.name == "..") entry.file_id = directory_.inode();
    if (details_ == fs::Details::kNamesOnly) return sink_.add(entry);
    const auto child = open_child(directory_, name);
    if (child) {
      entry.details = &child->file.entry;
      entry.file_id = child->file.entry.attributes.file_id;
    }
    return sink_.add(entry);
  }

  CachedFile& directory_;
  const uint64_t file_id_mark_;  // Of the directory's subvolume.
  const fs::Details details_;
  fs::DirectorySink& sink_;
};

}  // namespace

// As the server, like the kernel's mountd: the client's root does the mounting, for its users.
fs::Result<fs::Handle> mount(const Request& request, std::span<const std::string_view> below) {
  auto at = resolve_directory(request, request.volume().root_handle());
  if (!at) return at.error();
  for (const std::string_view component : below) {
    const auto name = Name::from(component);
    if (!name) return name.error();
    if (component == "..") return fs::Failure::kAccessDenied;
    auto child = open_child(*at->node, name->c_str());
    if (!child) return child.error();
    if (child->file.entry.attributes.type != fs::FileType::kDirectory) {
      return fs::Failure::kNotDirectory;
    }
    *at = keep_open(request, *at->node, std::move(*child));
  }
  return at->node->handle();
}

fs::Result<fs::Entry> look_up(const Request& request, const fs::Handle& directory,
                              std::string_view name,
                              std::optional<fs::Attributes>& directory_attributes) {
  const auto parent = resolve_directory(request, directory);
  if (!parent) return parent.error();
  directory_attributes = parent->attributes;
  parent->node->load_permissions();  // For the next look-up.
  const auto checked_name = Name::from(name);
  if (!checked_name) return checked_name.error();
  auto child = request.as_caller([&] { return open_child(*parent->node, checked_name->c_str()); });
  if (!child) return child.error();
  const fs::Entry entry = child->file.entry;
  if (!is_dot_or_dot_dot(name)) keep_open(request, *parent->node, std::move(*child));
  return entry;
}

std::optional<fs::Result<fs::Entry>> look_up_at_once(const Request& request,
                                                     const CachedFile& directory,
                                                     std::string_view name) {
  const auto checked_name = Name::from(name);
  if (!checked_name || is_dot_or_dot_dot(name) || !request.volume().opens_handles()) {
    return std::nullopt;
  }
  open_how how{.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_NO_XDEV};
  if (!request.volume().quirks().in_memory) how.resolve |= RESOLVE_CACHED;
  io::Fd fd(static_cast<int>(
      ::syscall(SYS_openat2, directory.fd(), checked_name->c_str(), &how, sizeof how)));
  if (!fd && errno == ENOENT) return fs::Failure::kNotFound;
  if (!fd) return std::nullopt;
  const auto file = request.volume().identify(fd.get());
  if (!file) return std::nullopt;
  if (request.shared->nodes.has_room_at_once(file->inode)) {
    keep_open(request, directory, {std::move(fd), *file});
  }
  return file->entry;
}

fs::Result<fs::Listed> list(const Request& request, const fs::Handle& directory, fs::Cookie start,
                            fs::Details details, fs::DirectorySink& sink) {
  const auto file = resolve_directory(request, directory);
  if (!file) return file.error();
  const auto at_end = request.as_caller([&]() -> fs::Result<bool> {
    const io::Fd stream = reopen(file->node->fd(), O_RDONLY | O_DIRECTORY);
    if (!stream) return last_failure();
    Page page(*file, details, sink);
    if (request.volume().quirks().stable_cookies) return page.fill_by_offset(stream.get(), start);
    return page.fill_by_hash(stream.get(), file->attributes.changed, start, request.shared->key);
  });
  if (!at_end) return at_end.error();
  return fs::Listed{*at_end, file->attributes};
}

}  // namespace nfs::local::operations
