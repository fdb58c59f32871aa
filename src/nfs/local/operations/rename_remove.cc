// Removing, moving and adding the names of files that exist.
#include <fcntl.h>

#include <cstdio>
#include <thread>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/child.h"
#include "nfs/local/operations/edit.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/directory_reader.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/name.h"
#include "nfs/local/posix/status.h"
#include "nfs/local/posix/transient.h"

namespace nfs::local {
namespace {

// The file, if any, whose name is about to be moved or removed. That changes the file too.
class Affected {
 public:
  explicit Affected(const Admission& admission) : admission_(admission) {}

  // Passes the change point.
  fs::Result<void> begin(const CachedFile& directory, const Name& name) {
    auto child = open_child(directory, name.c_str());
    if (!child && is_transient(child.error())) return child.error();
    if (!child) return {};  // The call itself will say what is wrong, if anything is.
    auto window = admission_.resources.changes.begin(child->key());
    if (!window) return window.error();
    window_.emplace(std::move(*window));
    child_ = std::move(*child);
    return {};
  }

  bool is_same_file_as(const Affected& other) const {
    return child_ && other.child_ && child_->key() == other.child_->key();
  }

  // Null unless there is a file, and it is in one.
  Catalog* catalog() const {
    const CataloguedFiles* const files = admission_.volume().catalogued();
    return child_ && files != nullptr ? files->catalog().get() : nullptr;
  }

  // Before it loses its name. An open file would stay under another, and keep its directory from
  // being removed. On NFS, even an O_PATH descriptor does that.
  void let_go() {
    if (!child_ || !admission_.volume().quirks().hides_open_files) return;
    child_->fd = {};
    admission_.resources.open_files.close_if_idle(child_->file.device, child_->file.inode);
  }

  void note_moved(const OpenName& from, CachedFile& directory, const Name& name) const {
    if (CataloguedFiles* files = admission_.volume().catalogued()) {
      files->note_moved(from, directory.name_in(name.view()),
                        child_ ? child_->file.kernel_inode : 0);
    }
    if (!child_) return;
    admission_.volume().saw(child_->file.inode, directory.inode(), name.view());
    directory.note_added(name.view(), child_->file.inode);
  }

  // If that was its last name, closes it everywhere, so that its space is free before the reply.
  void note_unlinked() {
    if (child_ && has_lost_last_name()) {
      admission_.resources.open_files.forget_deleted(child_->file.device, child_->file.inode);
      admission_.volume().saw_deleted(child_->file.entry.handle);
    }
    window_.reset();
    child_.reset();
  }

 private:
  bool has_lost_last_name() const {
    const fs::Attributes& before = child_->file.entry.attributes;
    if (!child_->fd) return before.links <= 1 || before.type == fs::FileType::kDirectory;
    struct stat status{};
    return read_status(child_->fd.get(), status) && status.st_nlink == 0;
  }

  const Admission& admission_;
  std::optional<Child> child_;
  std::optional<state::ChangeWindow> window_;
};

fs::Result<Name> name_to_change(std::string_view name, fs::Failure if_dots) {
  if (is_dot_or_dot_dot(name)) return if_dots;
  return Name::from(name);
}

// True of an empty one too. If it cannot be read, that is not known.
bool holds_only_hidden_files(const OpenName& directory) {
  const io::Fd fd = open_entry(directory.directory, std::string(directory.where.name).c_str());
  const io::Fd stream = fd ? reopen(fd.get(), O_RDONLY | O_DIRECTORY) : io::Fd();
  if (!stream) return false;
  DirectoryReader reader(stream.get());
  while (const dirent64* entry = reader.next()) {
    if (!is_dot_or_dot_dot(entry->d_name) && !is_name_of_hidden_file(entry->d_name)) return false;
  }
  return reader.error() == 0;
}

// Runs `unlink`, which takes away `name`, as the caller. A file that was still being closed when it
// was removed stays hidden in its directory for a moment, so this waits about 0.5 s for those.
template <class Unlink>
fs::Result<void> despite_hidden_files(const Admission& admission, const OpenName& name,
                                      const Unlink& unlink) {
  for (std::chrono::milliseconds pause(1);; pause *= 2) {
    auto result = admission.user.act(unlink);
    if (result || result.error() != fs::Failure::kNotEmpty ||
        !admission.volume().quirks().hides_open_files || pause > std::chrono::milliseconds(256) ||
        !holds_only_hidden_files(name)) {
      return result;
    }
    std::this_thread::sleep_for(pause);
  }
}

// False if both names are of one file, which leaves them as they are.
fs::Result<bool> move_name(const Admission& admission, CachedFile& from, std::string_view from_text,
                           CachedFile& to, std::string_view to_text) {
  const auto from_name = name_to_change(from_text, fs::Failure::kNotPermitted);
  if (!from_name) return from_name.error();
  const auto to_name = name_to_change(to_text, fs::Failure::kNotPermitted);
  if (!to_name) return to_name.error();

  const OpenName source = from.name_in(from_text);
  const OpenName target = to.name_in(to_text);
  const NameLock lock = admission.volume().lock_names(source.where, target.where);
  Affected moved(admission);
  Affected replaced(admission);
  if (auto begun = moved.begin(from, *from_name); !begun) return begun.error();
  if (auto begun = replaced.begin(to, *to_name); !begun) return begun.error();
  replaced.let_go();
  Catalog* const catalog = replaced.catalog();
  if (catalog != nullptr) catalog->doubt(target.where);
  auto renamed = despite_hidden_files(admission, target, [&] {
    return checked(::renameat(from.fd(), from_name->c_str(), to.fd(), to_name->c_str()));
  });
  const bool has_moved = renamed && !moved.is_same_file_as(replaced);
  if (catalog != nullptr && !has_moved) catalog->confirm(target.where);
  if (!renamed) return renamed.error();
  if (!has_moved) return false;
  moved.note_moved(source, to, *to_name);
  replaced.note_unlinked();
  return true;
}

// A name in a directory that is about to change.
struct ChangedName {
  AdmittedFile& directory;
  std::string_view name;
  fs::Change& change;
};

// For the two files of a rename or a link.
fs::Result<void> check_same_export(const AdmittedFile& changed, const AdmittedFile& other) {
  if (changed.admission.is_read_only()) return fs::Failure::kReadOnly;
  if (changed.admission.volume().id() != other.admission.volume().id()) {
    return fs::Failure::kCrossDevice;
  }
  return {};
}

// `flags` are those of unlinkat.
fs::Result<void> remove_name(const ChangedName& where, int flags) {
  const Admission& admission = where.directory.admission;
  Edit edit(where.directory, where.change);
  if (auto begun = edit.begin_in_directory(); !begun) return begun;
  const auto name = name_to_change(where.name, fs::Failure::kAccessDenied);
  if (!name) return name.error();

  const OpenName place = edit.cached().name_in(where.name);
  NameLock lock = admission.volume().lock_name(place.where);
  Affected removed(admission);
  if (auto begun = removed.begin(edit.cached(), *name); !begun) return begun;
  removed.let_go();
  auto unlinked = despite_hidden_files(admission, place, [&] {
    return checked(::unlinkat(edit.cached().fd(), name->c_str(), flags));
  });
  if (!unlinked) {
    edit.abandon();
    return unlinked;
  }
  if (CataloguedFiles* files = admission.volume().catalogued()) files->note_removed(place);
  lock = {};
  edit.finish();
  removed.note_unlinked();
  return edit.commit();
}

fs::Result<void> rename_within(const ChangedName& from, std::string_view to_name) {
  Edit edit(from.directory, from.change);
  if (auto begun = edit.begin_in_directory(); !begun) return begun;
  auto moved =
      move_name(from.directory.admission, edit.cached(), from.name, edit.cached(), to_name);
  if (!moved) return moved.error();
  if (*moved) return edit.commit();
  edit.abandon();
  return {};
}

fs::Result<void> rename_file(const ChangedName& from, const ChangedName& to) {
  if (auto same = check_same_export(from.directory, to.directory); !same) return same;
  if (from.directory.handle() == to.directory.handle()) {
    auto renamed = rename_within(from, to.name);
    to.change = from.change;
    return renamed;
  }
  Edit source(from.directory, from.change);
  Edit target(to.directory, to.change);
  if (auto begun = source.begin_in_directory(); !begun) return begun;
  if (auto begun = target.begin_in_directory(); !begun) return begun;
  auto moved =
      move_name(from.directory.admission, source.cached(), from.name, target.cached(), to.name);
  if (!moved) return moved.error();
  if (!*moved) {
    source.abandon();
    target.abandon();
    return {};
  }
  source.finish();
  auto committed = target.commit();
  return committed ? source.commit() : committed;
}

fs::Result<fs::Attributes> link_file(AdmittedFile& file, const ChangedName& to) {
  if (auto same = check_same_export(to.directory, file); !same) return same.error();
  const Admission& admission = to.directory.admission;
  fs::Change file_change;
  Edit directory(to.directory, to.change);
  Edit linked(file, file_change);
  if (auto begun = directory.begin_in_directory(); !begun) return begun.error();
  if (auto begun = linked.begin(); !begun) return begun.error();
  if (linked.found().attributes.type == fs::FileType::kDirectory) return fs::Failure::kIsDirectory;
  const auto name = name_to_change(to.name, fs::Failure::kExists);
  if (!name) return name.error();

  const OpenName place = directory.cached().name_in(to.name);
  NameLock lock = admission.volume().lock_name(place.where);
  // Linking the descriptor itself takes a capability that the caller lacks.
  const auto made = admission.user.act([&] {
    return checked(::linkat(AT_FDCWD, ProcPath(linked.cached().fd()).c_str(),
                            directory.cached().fd(), name->c_str(), AT_SYMLINK_FOLLOW));
  });
  if (!made) return made.error();
  if (CataloguedFiles* files = admission.volume().catalogued()) {
    files->note_linked(place, linked.cached().inode(), linked.found().attributes.type);
  }
  lock = {};
  admission.volume().saw(linked.cached().inode(), directory.cached().inode(), to.name);
  directory.cached().note_added(to.name, linked.cached().inode());

  directory.finish();
  if (auto committed = linked.commit(); !committed) return committed.error();
  if (auto committed = directory.commit(); !committed) return committed.error();
  if (file_change.after) return *file_change.after;
  // The link is made, so the call has succeeded even if the file cannot be looked at.
  if (const auto now = attributes_of(admission, linked.cached())) return *now;
  fs::Attributes known = linked.found().attributes;
  ++known.links;
  return known;
}

}  // namespace

LocalFileSystem::Async<void> LocalFileSystem::remove(const fs::FileRef& directory,
                                                     std::string_view name, fs::Change& change) {
  const ChangedName where{AdmittedFile::of(directory), name, change};
  return run(where.directory.admission, Work::kLong, [where] { return remove_name(where, 0); });
}

LocalFileSystem::Async<void> LocalFileSystem::remove_directory(const fs::FileRef& directory,
                                                               std::string_view name,
                                                               fs::Change& change) {
  const ChangedName where{AdmittedFile::of(directory), name, change};
  return run(where.directory.admission, Work::kLong,
             [where] { return remove_name(where, AT_REMOVEDIR); });
}

LocalFileSystem::Async<void> LocalFileSystem::rename(
    const fs::FileRef& from_directory, std::string_view from_name, const fs::FileRef& to_directory,
    std::string_view to_name, fs::Change& from_change, fs::Change& to_change) {
  const ChangedName from{AdmittedFile::of(from_directory), from_name, from_change};
  const ChangedName to{AdmittedFile::of(to_directory), to_name, to_change};
  return run(from.directory.admission, Work::kLong, [from, to] { return rename_file(from, to); });
}

LocalFileSystem::Async<fs::Attributes> LocalFileSystem::link(const fs::FileRef& file,
                                                             const fs::FileRef& directory,
                                                             std::string_view name,
                                                             fs::Change& change) {
  AdmittedFile& linked = AdmittedFile::of(file);
  const ChangedName to{AdmittedFile::of(directory), name, change};
  return run(to.directory.admission, Work::kLong, [&linked, to] { return link_file(linked, to); });
}

}  // namespace nfs::local
