#include "nfs/local/operations/open.h"

#include <fcntl.h>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/worker_thread.h"

namespace nfs::local {
namespace {

// Allows what any of `modes` would, and otherwise gives the reason against the first.
fs::Result<void> check_any(const Admission& admission, const FoundFile& file,
                           std::initializer_list<int> modes) {
  std::optional<fs::Failure> refusal;
  for (const int mode : modes) {
    const auto permitted = permitted_of(admission, file, mode_bit(mode));
    if (!permitted) return permitted.error();
    const auto allowed = permitted->check(mode);
    if (allowed) return {};
    if (!refusal) refusal = allowed.error();
  }
  // A refusal may be about the mount, which no change to the file would make the worker forget.
  return on_worker_thread() ? kWouldBlock : *refusal;
}

// The permission rule for data. As in the kernel's server, the owner always may, because NFSv3 has
// no open at which to check; and a client must read a program to execute it.
fs::Result<void> check_data_access(const Admission& admission, const FoundFile& file,
                                   fs::DataAccess access, fs::OpenFor purpose) {
  if (file.attributes.type == fs::FileType::kDirectory) return fs::Failure::kIsDirectory;
  if (file.attributes.type == fs::FileType::kSymlink) return fs::Failure::kIsSymlink;
  if (file.attributes.type != fs::FileType::kRegular) return fs::Failure::kWrongType;
  if (admission.user.owns(file.attributes)) return {};
  if (!is_for_data(purpose) && admission.served->settings.insecure_locks) return {};
  if (includes(access, fs::DataAccess::kRead)) {
    if (auto allowed = check_any(admission, file, {R_OK, X_OK}); !allowed) return allowed;
  }
  if (includes(access, fs::DataAccess::kWrite)) return check_any(admission, file, {W_OK});
  return {};
}

// Opening for writing has effects: an overlay copies the file up, and it cannot be executed.
fs::Result<io::Fd> open_lock_descriptor(DataDescriptors& data, fs::DataAccess access) {
  if (includes(access, fs::DataAccess::kWrite)) {
    auto fd = data.open_description(O_RDWR);
    if (fd || fd.error() == fs::Failure::kTryLater) return fd;
  }
  return data.open_description(O_RDONLY);
}

// Gives the lock descriptor, if that is the purpose.
fs::Result<io::Fd> open_descriptors(const Admission& admission, CachedFile& file,
                                    fs::DataAccess access, fs::OpenFor purpose) {
  DataDescriptors& data = file.data();
  // No lease is given while a descriptor for writing is open.
  std::optional<LeaseTable::Bar> bar;
  if (includes(access, fs::DataAccess::kWrite) && data.writer() < 0) {
    LeaseTable& leases = admission.resources.leases;
    bar.emplace(leases, file.inode());
    if (auto broken = leases.before_change(file.key()); !broken) return broken.error();
  }
  if (purpose == fs::OpenFor::kLocks) return open_lock_descriptor(data, access);
  if (auto opened = data.open(access); !opened) return opened.error();
  return io::Fd();
}

// An expired client's open gives way.
template <class Reserve>
fs::Result<void> reserve_shares(const Admission& admission, const CachedFile& file,
                                const Reserve& reserve) {
  auto reserved = reserve();
  const bool gave_way = !reserved && reserved.error() == fs::Failure::kShareDenied &&
                        admission.resources.changes.resolve_share_conflict(file.inode());
  return gave_way ? reserve() : reserved;
}

fs::Result<fs::OpenFile> find_and_open(AdmittedFile& file, fs::DataAccess access,
                                       fs::DataAccess deny, fs::OpenFor purpose) {
  if (includes(access, fs::DataAccess::kWrite) && file.admission.is_read_only()) {
    return fs::Failure::kReadOnly;
  }
  if (auto found = file.find(); !found) return found.error();
  return open_found(file.admission, file.found(), access, deny, purpose);
}

}  // namespace

LocalFileSystem::Async<fs::OpenFile> LocalFileSystem::open(const fs::FileRef& file,
                                                           fs::DataAccess access,
                                                           fs::DataAccess deny,
                                                           fs::OpenFor purpose) {
  auto here = find_and_open(AdmittedFile::of(file), access, deny, purpose);
  if (!would_block(here)) co_return std::move(here);
  auto again = [&] { return find_and_open(AdmittedFile::of(file), access, deny, purpose); };
  auto opened = co_await run_off_loop(AdmittedFile::of(file).admission, again);
  co_return std::move(opened);
}

fs::Result<void> LocalFileSystem::reserve_share(const fs::FileRef& file, fs::OpenFile& open,
                                                fs::DataAccess access, fs::DataAccess deny) {
  auto& cached = static_cast<CachedFile&>(*open.pin());
  const auto change = [&] {
    return cached.shares().change_share({open.access(), open.deny()}, {access, deny});
  };
  auto reserved = reserve_shares(AdmittedFile::of(file).admission, cached, change);
  if (reserved) {
    open.note_share(access, deny);
  } else if (includes(deny, fs::DataAccess::kRead) &&
             !resources_.leases.before_change(cached.key())) {
    return fs::Failure::kTryLater;  // The reader may be only a delegation, which is now recalled.
  }
  return reserved;
}

LocalFileSystem::Async<io::Fd> LocalFileSystem::open_for_locks(const fs::FileRef& file,
                                                               const fs::OpenFile& open) {
  return run(AdmittedFile::of(file).admission, Work::kOpen, [&open] {
    return open_lock_descriptor(static_cast<CachedFile&>(*open.pin()).data(), open.access());
  });
}

fs::Result<fs::OpenFile> open_found(const Admission& admission, const FoundFile& file,
                                    fs::DataAccess access, fs::DataAccess deny,
                                    fs::OpenFor purpose) {
  if (auto allowed = check_data_access(admission, file, access, purpose); !allowed) {
    return allowed.error();
  }
  CachedFile& cached = *file.cached;
  const bool is_open = purpose != fs::OpenFor::kLocks && cached.data().are_open(access);
  if (!is_open && admission.needs_thread(Work::kOpen)) return kWouldBlock;

  auto lock_descriptor = open_descriptors(admission, cached, access, purpose);
  if (!lock_descriptor) return lock_descriptor.error();
  if (purpose == fs::OpenFor::kShare) access = deny = fs::DataAccess::kNone;
  const auto add = [&] { return cached.shares().add({access, deny}, purpose); };
  if (auto reserved = reserve_shares(admission, cached, add); !reserved) return reserved.error();
  return fs::OpenFile(file.cached, access, deny, purpose, std::move(*lock_descriptor));
}

fs::Result<FoundFile> find_opened(const AdmittedFile& file, const fs::OpenFile& open,
                                  fs::DataAccess how) {
  const Admission& admission = file.admission;
  // A reload may have made the export read-only since the file was opened.
  if (how == fs::DataAccess::kWrite && admission.is_read_only()) return fs::Failure::kReadOnly;
  if (!open.may_move_data(how)) return fs::Failure::kAccessDenied;
  FoundFile found{.cached = std::static_pointer_cast<CachedFile>(open.pin())};
  if (found.cached->handle() != file.handle()) return fs::Failure::kBadHandle;
  if (admission.needs_thread(Work::kStatus)) return kWouldBlock;
  found.mark = admission.resources.changes.mark(found.cached->inode());
  const auto attributes = attributes_of(admission, *found.cached);
  if (!attributes) return attributes.error();
  found.attributes = *attributes;
  return found;
}

fs::Result<void> check_search(const Admission& admission, const FoundFile& directory) {
  const fs::Attributes& attributes = directory.attributes;
  if (admission.user.owns(attributes) && (attributes.mode & S_IXUSR) != 0) return {};
  return check_any(admission, directory, {X_OK});
}

fs::Result<Permitted> permitted_of(const Admission& admission, const FoundFile& file,
                                   Modes wanted) {
  const User& user = admission.user;
  if (admission.needs_thread(Work::kStatus)) return kWouldBlock;
  if (!admission.volume().quirks().quick_status) return ask_kernel(user, *file.cached, wanted);
  if (on_worker_thread()) {
    if (const auto known = admission.permissions.recall(user, file, wanted)) return *known;
    if (!file.cached->acl_is_loaded) return kWouldBlock;
  }
  return admission.permissions.ask_anew(user, file, wanted);
}

}  // namespace nfs::local
