// Making files of every type.
#include <fcntl.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/attributes.h"
#include "nfs/local/operations/child.h"
#include "nfs/local/operations/edit.h"
#include "nfs/local/posix/acl_names.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/name.h"

namespace nfs::local {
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
  if (wanted.attributes.mode) return *wanted.attributes.mode & ALLPERMS;
  return wanted.type == fs::FileType::kDirectory ? S_IRWXU : S_IRUSR | S_IWUSR;
}

// What making the file has not seen to.
fs::NewAttributes later_attributes(const Admission& admission, const fs::NewFile& wanted) {
  fs::NewAttributes later = wanted.attributes;
  if (is_exclusive(wanted)) {
    const fs::NewAttributes mark = times_for_verifier(wanted.verifier);
    later.accessed = mark.accessed;
    later.modified = mark.modified;
  }
  later.mode.reset();
  if (!admission.user.is_root()) {  // The kernel's server ignores these too.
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
  return identify_child(directory, name.view(), std::move(fd));
}

fs::Result<FoundFile> make(const Admission& admission, CachedFile& directory, const Name& name,
                           const fs::NewFile& wanted) {
  io::Fd writer;
  const auto make_any = [&]() -> fs::Result<Child> {
    if (wanted.type == fs::FileType::kRegular) {
      return make_regular(directory, name, first_mode(wanted), writer);
    }
    if (auto made = make_special(directory.fd(), name, wanted); !made) return made.error();
    return open_child(directory, name.c_str());
  };
  auto child = admission.user.act([&]() -> fs::Result<Child> {
    const WithoutUmask without_umask;
    auto made = make_any();
    if (!made || without_umask) return made;
    if (auto undone = undo_umask(directory, *made, first_mode(wanted)); !undone) {
      return undone.error();
    }
    return made;
  });
  if (!child) return child.error();
  directory.cookies().note_added(name.view(), child->file.inode);
  FoundFile file = keep_open(admission, directory, std::move(*child));
  if (writer) file.cached->data().adopt_writer(std::move(writer));
  return file;
}

// The file that has the name already, if the call is content with it.
fs::Result<FoundFile> reuse(const Admission& admission, const CachedFile& directory,
                            const Name& name, const fs::NewFile& wanted) {
  if (wanted.type != fs::FileType::kRegular || wanted.mode == fs::CreateMode::kGuarded) {
    return fs::Failure::kExists;
  }
  auto child = admission.user.act([&] { return open_child(directory, name.c_str()); });
  if (!child)
    return child.error() == fs::Failure::kNotFound ? fs::Failure::kTryLater : child.error();
  const fs::Attributes& found = child->file.entry.attributes;
  if (found.type != fs::FileType::kRegular) return fs::Failure::kExists;
  if (is_exclusive(wanted)) {
    const fs::NewAttributes mark = times_for_verifier(wanted.verifier);
    const bool repeated = found.size_bytes == wanted.attributes.size_bytes.value_or(0) &&
                          found.accessed == mark.accessed.time &&
                          found.modified == mark.modified.time;
    if (!repeated) return fs::Failure::kExists;
  }
  return keep_open(admission, directory, std::move(*child));
}

fs::Result<fs::Created> create_in(AdmittedFile& directory, std::string_view name,
                                  const fs::NewFile& wanted, fs::Change& change) {
  const Admission& admission = directory.admission;
  Edit edit(directory, change);
  if (auto begun = edit.begin_in_directory(); !begun) return begun.error();
  const auto checked_name = Name::from(name);
  if (!checked_name) return checked_name.error();
  if (is_dot_or_dot_dot(name)) return fs::Failure::kExists;

  fs::NewAttributes later = later_attributes(admission, wanted);
  auto file = make(admission, edit.cached(), *checked_name, wanted);
  const bool is_new = file.ok();
  if (!is_new && file.error() == fs::Failure::kExists) {
    file = reuse(admission, edit.cached(), *checked_name, wanted);
    later = {};
    if (!is_exclusive(wanted)) later.size_bytes = wanted.attributes.size_bytes;
  }
  if (!file) return file.error();

  const bool sets_more = changes_anything(later);
  if (sets_more) {
    const auto window = admission.resources.changes.begin(file->cached->key());
    if (!window) return window.error();
    if (auto applied = apply_attributes(admission, *file, later); !applied) return applied.error();
  }
  // Syncing the directory covers a file that has nothing but its inode.
  if (sets_more || wanted.type == fs::FileType::kRegular ||
      wanted.type == fs::FileType::kDirectory) {
    edit.finish();
    if (auto synced = sync_metadata(admission, *file); !synced) return synced.error();
  }
  if (auto committed = edit.commit(); !committed) return committed.error();
  const auto attributes = attributes_of(admission, *file->cached);
  if (!attributes) return attributes.error();
  return fs::Created{{file->cached->handle(), *attributes}, is_new};
}

}  // namespace

LocalFileSystem::Async<fs::Created> LocalFileSystem::create(const fs::FileRef& directory,
                                                            std::string_view name,
                                                            const fs::NewFile& file,
                                                            fs::Change& change) {
  AdmittedFile& admitted = AdmittedFile::of(directory);
  const Work work = file.attributes.size_bytes ? Work::kLong : Work::kBrief;
  return run(admitted.admission, work,
             [&, name] { return create_in(admitted, name, file, change); });
}

}  // namespace nfs::local
