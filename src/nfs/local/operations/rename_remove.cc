// Removing, moving and adding the names of files that exist.
#include <fcntl.h>

#include <cstdio>

#include "nfs/local/operations.h"

namespace nfs::local::operations {
namespace {

// The file, if any, whose name is about to be moved or removed. That changes the file too.
class Affected {
 public:
  Affected(const Request& request, const CachedFile& directory, const Name& name)
      : request_(request) {
    auto child = open_child(directory, name.c_str());
    if (!child) return;
    window_.emplace(request.shared->changes, child->file.inode);
    child_ = std::move(*child);
  }

  void note_moved(CachedFile& directory, const Name& name) const {
    if (!child_) return;
    request_.volume().saw(child_->file.inode, directory.inode(), name.view());
    directory.names().note_added(name.view(), child_->file.inode);
  }

  // If that was its last name, closes it everywhere, so that its space is free before the reply.
  void note_unlinked() {
    struct stat status{};
    if (child_ && read_status(child_->fd.get(), status) && status.st_nlink == 0) {
      request_.shared->nodes.forget_deleted(child_->file.device, child_->file.inode);
      request_.volume().saw_deleted(child_->file.entry.handle);
    }
    window_.reset();
    child_.reset();
  }

 private:
  const Request& request_;
  std::optional<Child> child_;
  std::optional<state::ChangeWindow> window_;
};

fs::Result<Name> name_to_change(std::string_view name, fs::Failure if_dots) {
  if (is_dot_or_dot_dot(name)) return if_dots;
  return Name::from(name);
}

fs::Result<void> move_name(const Request& request, CachedFile& from, std::string_view from_text,
                           CachedFile& to, std::string_view to_text) {
  const auto from_name = name_to_change(from_text, fs::Failure::kNotPermitted);
  if (!from_name) return from_name.error();
  const auto to_name = name_to_change(to_text, fs::Failure::kNotPermitted);
  if (!to_name) return to_name.error();

  const Affected moved(request, from, *from_name);
  Affected replaced(request, to, *to_name);
  auto renamed = request.as_caller([&] {
    return checked(::renameat(from.fd(), from_name->c_str(), to.fd(), to_name->c_str()));
  });
  if (!renamed) return renamed;
  moved.note_moved(to, *to_name);
  replaced.note_unlinked();
  return {};
}

fs::Result<void> rename_within(const Request& request, const Place& from,
                               std::string_view to_name) {
  Edit edit(request, from.directory, from.change);
  if (auto opened = edit.open_directory(); !opened) return opened;
  auto moved = move_name(request, edit.node(), from.name, edit.node(), to_name);
  return moved ? edit.commit() : moved;
}

}  // namespace

fs::Result<void> remove(const Request& request, const fs::Handle& directory, std::string_view name,
                        Removal removal, fs::Change& change) {
  Edit edit(request, directory, change);
  if (auto opened = edit.open_directory(); !opened) return opened;
  const auto checked_name = name_to_change(name, fs::Failure::kAccessDenied);
  if (!checked_name) return checked_name.error();

  Affected removed(request, edit.node(), *checked_name);
  const int flags = removal == Removal::kDirectory ? AT_REMOVEDIR : 0;
  auto unlinked = request.as_caller(
      [&] { return checked(::unlinkat(edit.node().fd(), checked_name->c_str(), flags)); });
  if (!unlinked) return unlinked;
  edit.finish();
  removed.note_unlinked();
  return edit.commit();
}

fs::Result<void> rename(const Request& request, const Place& from, const Place& to) {
  if (from.directory == to.directory) {
    auto renamed = rename_within(request, from, to.name);
    to.change = from.change;
    return renamed;
  }
  Edit source(request, from.directory, from.change);
  Edit target(request, to.directory, to.change);
  if (auto opened = source.open_directory(); !opened) return opened;
  if (auto opened = target.open_directory(); !opened) return opened;
  auto moved = move_name(request, source.node(), from.name, target.node(), to.name);
  if (!moved) return moved;
  source.finish();
  auto committed = target.commit();
  return committed ? source.commit() : committed;
}

fs::Result<fs::Attributes> link(const Request& request, const fs::Handle& file, const Place& to) {
  fs::Change file_change;
  Edit directory(request, to.directory, to.change);
  Edit linked(request, file, file_change);
  if (auto opened = directory.open_directory(); !opened) return opened.error();
  if (auto opened = linked.open(); !opened) return opened.error();
  if (linked.file().attributes.type == fs::FileType::kDirectory) return fs::Failure::kIsDirectory;
  const auto name = name_to_change(to.name, fs::Failure::kExists);
  if (!name) return name.error();

  // Linking the descriptor itself takes a capability that the caller lacks.
  const auto made = request.as_caller([&] {
    return checked(::linkat(AT_FDCWD, ProcPath(linked.node().fd()).c_str(), directory.node().fd(),
                            name->c_str(), AT_SYMLINK_FOLLOW));
  });
  if (!made) return made.error();
  request.volume().saw(linked.node().inode(), directory.node().inode(), to.name);
  directory.node().names().note_added(to.name, linked.node().inode());

  directory.finish();
  if (auto committed = linked.commit(); !committed) return committed.error();
  if (auto committed = directory.commit(); !committed) return committed.error();
  if (!file_change.after) return fs::Failure::kStale;
  return *file_change.after;
}

}  // namespace nfs::local::operations
