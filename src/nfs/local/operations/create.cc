// Making files of every type.
#include <fcntl.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "nfs/local/operations.h"

namespace nfs::local::operations {
namespace {

bool is_exclusive(const fs::NewFile& wanted) {
  return wanted.type == fs::FileType::kRegular && wanted.mode == fs::CreateMode::kExclusive;
}

// An exclusive create keeps its verifier in the file's times, until the client sets those
// (RFC 1813, 3.3.8). The sign bits are left out, since some file systems cannot store them.
fs::NewAttributes times_for_verifier(uint64_t verifier) {
  const auto given = [](uint64_t bits) {
    return fs::NewTime{fs::NewTime::How::kGiven, {static_cast<int64_t>(bits & INT32_MAX), 0}};
  };
  return {.accessed = given(verifier), .modified = given(verifier >> 32)};
}

mode_t first_mode(const fs::NewFile& wanted) {
  if (wanted.attributes.mode && !is_exclusive(wanted)) return *wanted.attributes.mode & ALLPERMS;
  return wanted.type == fs::FileType::kDirectory ? S_IRWXU : S_IRUSR | S_IWUSR;
}

// What making the file has not seen to.
fs::NewAttributes later_attributes(const Request& request, const fs::NewFile& wanted) {
  if (is_exclusive(wanted)) return times_for_verifier(wanted.verifier);
  fs::NewAttributes later = wanted.attributes;
  later.mode.reset();
  if (request.identity.uid() != 0) {  // The kernel's server ignores these too.
    later.uid.reset();
    later.gid.reset();
  }
  if (wanted.type != fs::FileType::kRegular || later.size_bytes == 0U) later.size_bytes.reset();
  return later;
}

fs::Result<void> make_symlink(int directory, const Name& name, std::string_view target) {
  if (target.size() > fs::kMaxPathBytes) return fs::Failure::kNameTooLong;
  if (target.empty() || target.find('\0') != std::string_view::npos) return fs::Failure::kInvalid;
  return checked(::symlinkat(std::string(target).c_str(), directory, name.c_str()));
}

fs::Result<void> make_special(int directory, const Name& name, const fs::NewFile& wanted) {
  const mode_t mode = first_mode(wanted);
  const dev_t device = makedev(wanted.device.major_number, wanted.device.minor_number);
  switch (wanted.type) {
    case fs::FileType::kDirectory:
      return checked(::mkdirat(directory, name.c_str(), mode));
    case fs::FileType::kSymlink:
      return make_symlink(directory, name, wanted.link_target);
    case fs::FileType::kBlockDevice:
      return checked(::mknodat(directory, name.c_str(), S_IFBLK | mode, device));
    case fs::FileType::kCharacterDevice:
      return checked(::mknodat(directory, name.c_str(), S_IFCHR | mode, device));
    case fs::FileType::kSocket:
      return checked(::mknodat(directory, name.c_str(), S_IFSOCK | mode, 0));
    case fs::FileType::kFifo:
      return checked(::mknodat(directory, name.c_str(), S_IFIFO | mode, 0));
    default:
      return fs::Failure::kBadType;
  }
}

// Gives back the bits that the server's umask took. Under a default ACL it took none.
fs::Result<void> undo_umask(const CachedFile& directory, Child& child, mode_t mode) {
  fs::Attributes& attributes = child.file.entry.attributes;
  const mode_t missing = mode & ACCESSPERMS & ~attributes.mode;
  if (missing == 0 ||
      ::getxattr(ProcPath(directory.fd()).c_str(), kDefaultAclName, nullptr, 0) > 0) {
    return {};
  }
  return checked(::chmod(ProcPath(child.fd.get()).c_str(), attributes.mode | missing));
}

// `writer` is kept, since an unprivileged server might not be able to open the file again.
fs::Result<Child> make_regular(const CachedFile& directory, const Name& name, mode_t mode,
                               io::Fd& writer) {
  writer =
      io::Fd(::openat(directory.fd(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!writer) return last_failure();
  io::Fd fd = reopen(writer.get(), O_PATH);
  if (!fd) return last_failure();
  const auto file = directory.volume().identify(fd.get());
  if (!file) return file.error();
  directory.volume().saw(file->inode, directory.inode(), name.view());
  return Child{std::move(fd), *file};
}

fs::Result<FoundFile> make(const Request& request, CachedFile& directory, const Name& name,
                           const fs::NewFile& wanted) {
  io::Fd writer;
  const auto make_any = [&]() -> fs::Result<Child> {
    if (wanted.type == fs::FileType::kRegular) {
      return make_regular(directory, name, first_mode(wanted), writer);
    }
    if (auto made = make_special(directory.fd(), name, wanted); !made) return made.error();
    return open_child(directory, name.c_str());
  };
  auto child = request.as_caller([&]() -> fs::Result<Child> {
    const WithoutUmask without_umask;
    auto made = make_any();
    if (!made || without_umask) return made;
    if (auto undone = undo_umask(directory, *made, first_mode(wanted)); !undone) {
      return undone.error();
    }
    return made;
  });
  if (!child) return child.error();
  directory.names().note_added(name.view(), child->file.inode);
  FoundFile file = keep_open(request, directory, std::move(*child));
  if (writer) file.node->adopt_writer(std::move(writer));
  return file;
}

// The file that has the name already, if the call is content with it.
fs::Result<FoundFile> reuse(const Request& request, const CachedFile& directory, const Name& name,
                            const fs::NewFile& wanted) {
  if (wanted.type != fs::FileType::kRegular || wanted.mode == fs::CreateMode::kGuarded) {
    return fs::Failure::kExists;
  }
  auto child = request.as_caller([&] { return open_child(directory, name.c_str()); });
  if (!child)
    return child.error() == fs::Failure::kNotFound ? fs::Failure::kTryLater : child.error();
  const fs::Attributes& found = child->file.entry.attributes;
  if (found.type != fs::FileType::kRegular) return fs::Failure::kExists;
  if (is_exclusive(wanted)) {
    const fs::NewAttributes mark = times_for_verifier(wanted.verifier);
    const bool repeated = found.size_bytes == 0 && found.accessed == mark.accessed.time &&
                          found.modified == mark.modified.time;
    if (!repeated) return fs::Failure::kExists;
  }
  return keep_open(request, directory, std::move(*child));
}

}  // namespace

fs::Result<fs::Entry> create(const Request& request, const fs::Handle& directory,
                             std::string_view name, const fs::NewFile& wanted, fs::Change& change) {
  Edit edit(request, directory, change);
  if (auto opened = edit.open_directory(); !opened) return opened.error();
  const auto checked_name = Name::from(name);
  if (!checked_name) return checked_name.error();
  if (is_dot_or_dot_dot(name)) return fs::Failure::kExists;

  fs::NewAttributes later = later_attributes(request, wanted);
  auto file = make(request, edit.node(), *checked_name, wanted);
  if (!file && file.error() == fs::Failure::kExists) {
    file = reuse(request, edit.node(), *checked_name, wanted);
    later = {};
    if (!is_exclusive(wanted)) later.size_bytes = wanted.attributes.size_bytes;
  }
  if (!file) return file.error();

  const bool sets_more = changes_anything(later);
  if (sets_more) {
    const state::ChangeWindow window(request.shared->changes, file->node->inode());
    if (auto applied = apply_attributes(request, *file, later); !applied) return applied.error();
  }
  // Syncing the directory covers a file that has nothing but its inode.
  if (sets_more || wanted.type == fs::FileType::kRegular ||
      wanted.type == fs::FileType::kDirectory) {
    edit.finish();
    if (auto synced = sync_metadata(request, *file); !synced) return synced.error();
  }
  if (auto committed = edit.commit(); !committed) return committed.error();
  const auto attributes = file->node->attributes();
  if (!attributes) return attributes.error();
  return fs::Entry{file->node->handle(), *attributes};
}

}  // namespace nfs::local::operations
