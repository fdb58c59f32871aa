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
#include "nfs/local/posix/status.h"
#include "nfs/local/posix/transient.h"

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

fs::Result<void> make_special(int directory, const Name& name, const fs::NewFile& wanted,
                              mode_t mode) {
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

// Clears the bits of `mode` that a umask would, which is none under a default ACL.
fs::Result<mode_t> masked(const CachedFile& directory, mode_t mode, mode_t umask) {
  if ((mode & umask) == 0) return mode;
  const ssize_t acl_bytes =
      ::getxattr(ProcPath(directory.fd()).c_str(), kDefaultAclName, nullptr, 0);
  if (acl_bytes > 0) return mode;
  if (acl_bytes < 0 && errno != ENODATA && errno != EOPNOTSUPP) return last_failure();
  return mode & ~umask;
}

// Gives back the bits that the server's own umask took.
fs::Result<void> undo_umask(const CachedFile& directory, Child& child, mode_t mode) {
  const mode_t present = child.file.entry.attributes.mode;
  const mode_t missing = mode & ACCESSPERMS & ~present;
  const auto spared = masked(directory, missing, missing);
  if (!spared) return spared.error();
  if (*spared == missing) return {};
  return checked(::chmod(ProcPath(child.fd.get()).c_str(), present | missing));
}

// Makes a file, and can take it away again.
class NewEntry {
 public:
  NewEntry(const Admission& admission, CachedFile& directory, const Name& name,
           const fs::NewFile& wanted)
      : admission_(admission), directory_(directory), name_(name), wanted_(wanted) {}

  fs::Result<FoundFile> make() {
    auto child = admission_.user.act([this] {
      const NameLock lock = admission_.volume().lock_name(place().where);
      return make_as_user();
    });
    if (!child) return child.error();
    directory_.note_added(name_.view(), child->file.inode);
    FoundFile file = keep_open(admission_, directory_, std::move(*child));
    file.cached->acl_is_loaded = true;  // The kernel has just made it, or found that there is none.
    // An unprivileged server might not be able to open the file again.
    if (writer_ && wanted_.will_be_written) file.cached->data().adopt_writer(std::move(writer_));
    return file;
  }

  // Even if make() failed.
  bool was_made() const { return was_made_; }

  // Gives the answer for a call that has met `failure`. A retry would find the name taken, so that
  // is "try again" only if the file is gone.
  fs::Failure undo(fs::Failure failure) {
    if (!was_made_) return failure;
    const NameLock lock = admission_.volume().lock_name(place().where);
    if (!admission_.user.act([this] { return remove_as_user(); })) {
      return failure == fs::Failure::kTryLater || failure == kWouldBlock ? fs::Failure::kIo
                                                                         : failure;
    }
    if (CataloguedFiles* files = admission_.volume().catalogued()) files->note_removed(place());
    if (identified_) {
      admission_.resources.open_files.forget_deleted(identified_->device, identified_->inode);
      admission_.volume().saw_deleted(identified_->entry.handle);
    }
    return failure;
  }

 private:
  OpenName place() const { return directory_.name_in(name_.view()); }

  void note_made() {
    was_made_ = true;
    if (CataloguedFiles* files = admission_.volume().catalogued()) files->note_made(place());
  }

  fs::Result<Child> make_as_user() {
    const auto mode = masked(directory_, first_mode(wanted_), wanted_.umask);
    if (!mode) return mode.error();
    const WithoutUmask without_umask;
    auto child = wanted_.type == fs::FileType::kRegular ? make_regular(*mode) : make_other(*mode);
    if (!child) return child;
    identified_ = child->file;
    if (without_umask) return child;
    if (auto undone = undo_umask(directory_, *child, *mode); !undone) {
      return undone.error();
    }
    return child;
  }

  fs::Result<Child> make_regular(mode_t mode) {
    writer_ = io::Fd(
        ::openat(directory_.fd(), name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!writer_) return last_failure();
    note_made();
    io::Fd fd = reopen(writer_.get(), O_PATH);
    if (!fd) return last_failure();
    return identify_child(directory_, name_.view(), std::move(fd));
  }

  fs::Result<Child> make_other(mode_t mode) {
    if (auto made = make_special(directory_.fd(), name_, wanted_, mode); !made) return made.error();
    note_made();
    return open_child(directory_, name_.c_str());
  }

  // It needs no descriptor, which may be the very thing that is lacking.
  fs::Result<void> remove_as_user() const {
    struct stat status{};
    if (::fstatat(directory_.fd(), name_.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
      return errno == ENOENT ? fs::Result<void>() : last_failure();
    }
    if (!is_as_made(status)) return fs::Failure::kExists;
    const int flags = wanted_.type == fs::FileType::kDirectory ? AT_REMOVEDIR : 0;
    return checked(::unlinkat(directory_.fd(), name_.c_str(), flags));
  }

  // Another call may have written to the file by now, or given the name to another.
  bool is_as_made(const struct stat& status) const {
    const fs::Attributes now = attributes_of(status);
    if (now.type != wanted_.type) return false;
    if (identified_ && identified_->kernel_inode != status.st_ino) return false;
    if (now.type != fs::FileType::kRegular) return true;
    struct stat made{};
    if (writer_ && read_status(writer_.get(), made) && made.st_ino != status.st_ino) return false;
    return now.size_bytes == 0 || now.size_bytes == wanted_.attributes.size_bytes;
  }

  const Admission& admission_;
  CachedFile& directory_;
  const Name& name_;
  const fs::NewFile& wanted_;
  bool was_made_ = false;
  io::Fd writer_;
  std::optional<Identified> identified_;
};

// The file that has the name already, if the call is content with it.
fs::Result<FoundFile> reuse(const Admission& admission, const CachedFile& directory,
                            const Name& name, const fs::NewFile& wanted) {
  if (wanted.type != fs::FileType::kRegular || wanted.mode == fs::CreateMode::kGuarded) {
    return fs::Failure::kExists;
  }
  auto child = admission.user.act([&] { return open_child(directory, name.c_str()); });
  if (!child && child.error() == fs::Failure::kCrossDevice) return fs::Failure::kAccessDenied;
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

// Gives the attributes afterwards.
fs::Result<fs::Attributes> complete(const Admission& admission, const FoundFile& file,
                                    const fs::NewAttributes& later, bool is_new) {
  if (changes_anything(later)) {
    // Nobody has been promised anything about a file that this call has just made.
    const auto window = admission.resources.changes.begin(file.cached->key());
    if (!window && !is_new) return window.error();
    if (auto applied = apply_attributes(admission, file, later); !applied) return applied.error();
  }
  return attributes_of(admission, *file.cached);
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
  NewEntry entry(admission, edit.cached(), *checked_name, wanted);
  auto file = entry.make();
  const bool is_new = entry.was_made();
  if (!is_new && file.error() == fs::Failure::kExists) {
    file = reuse(admission, edit.cached(), *checked_name, wanted);
    later = {};
    if (!is_exclusive(wanted)) later.size_bytes = wanted.attributes.size_bytes;
  }
  if (!file) return entry.undo(file.error());
  const auto attributes = complete(admission, *file, later, is_new);
  if (!attributes) return entry.undo(attributes.error());

  // Syncing the directory covers a file that has nothing but its inode.
  if (changes_anything(later) || wanted.type == fs::FileType::kRegular ||
      wanted.type == fs::FileType::kDirectory) {
    edit.finish();
    if (auto synced = sync_metadata(admission, *file); !synced) return synced.error();
  }
  if (auto committed = edit.commit(); !committed) return committed.error();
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
