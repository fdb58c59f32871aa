#include "nfs/local/operations/admitted_file.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <algorithm>

namespace nfs::local {
namespace {

bool is_in_group(const Request& request, uint32_t gid) {
  const ServerIdentity& self = request.shared->self;
  const std::span<const uint32_t> groups =
      self.can_switch ? request.identity.groups() : std::span<const uint32_t>(self.groups);
  return request.identity.gid() == gid ||
         std::find(groups.begin(), groups.end(), gid) != groups.end();
}

bool mode_lets_execute(const Request& request, const CachedFile& node, const fs::Attributes& file) {
  if ((file.mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0) return false;
  if (request.identity.uid() == 0) return true;
  if (request.owns(file)) return (file.mode & S_IXUSR) != 0;
  // Executing implies reading, so where an ACL may say otherwise the kernel must allow that.
  const bool without_acl =
      ::getxattr(ProcPath(node.fd()).c_str(), kAccessAclName, nullptr, 0) < 0 &&
      (errno == ENODATA || errno == EOPNOTSUPP);
  if (!without_acl) return (file.mode & (S_IXGRP | S_IXOTH)) != 0 && check_mode(node, R_OK).ok();
  return (file.mode & (is_in_group(request, file.gid) ? S_IXGRP : S_IXOTH)) != 0;
}

}  // namespace

bool never_blocks(const Request& request, const fs::Handle& handle) {
  return request.volume().never_blocks() && claimed_kind(handle) == Proof::Kind::kKernelHandle;
}

fs::Result<FoundFile> resolve(const Request& request, const fs::Handle& handle) {
  OpenFileCache& nodes = request.shared->nodes;
  if (CachedFileRef node = nodes.find(handle)) {
    const auto attributes = node->attributes_if_in_place();
    if (attributes) return FoundFile{std::move(node), *attributes};
    if (attributes.error() != fs::Failure::kStale) return attributes.error();
    if (const auto now = node->attributes(); now && now->links > 0) node->flush();
    nodes.forget(*node);
  }
  auto place = request.volume().locate(handle);
  if (!place) return place.error();
  auto file = request.volume().identify(place->fd.get());
  if (!file) return file.error();
  file->entry.handle = handle;  // An earlier run may have had another kind of proof.
  return FoundFile{nodes.insert(request.served->volume, std::move(*place), *file),
                   file->entry.attributes};
}

fs::Result<FoundFile> resolve_directory(const Request& request, const fs::Handle& handle) {
  auto file = resolve(request, handle);
  if (file && file->attributes.type != fs::FileType::kDirectory) return fs::Failure::kNotDirectory;
  return file;
}

std::optional<FoundFile> resolve_at_once(const Request& request, const fs::Handle& handle) {
  if (never_blocks(request, handle)) {
    auto file = resolve(request, handle);
    if (!file) return std::nullopt;
    return std::move(*file);
  }
  if (!request.volume().quirks().quick_status) return std::nullopt;
  CachedFileRef node = request.shared->nodes.find(handle);
  if (!node) return std::nullopt;
  const auto attributes = node->attributes_if_in_place();
  if (!attributes) return std::nullopt;
  return FoundFile{std::move(node), *attributes};
}

fs::Result<Child> open_child(const CachedFile& directory, const char* name) {
  const bool leaves_export = directory.is_root() && std::string_view(name) == "..";
  io::Fd fd = open_entry(directory.fd(), leaves_export ? "." : name);
  if (!fd) return errno == EXDEV ? fs::Failure::kAccessDenied : last_failure();
  const auto file = directory.volume().identify(fd.get());
  if (!file) return file.error();
  directory.volume().saw(file->inode, directory.inode(), name);
  return Child{std::move(fd), *file};
}

FoundFile keep_open(const Request& request, const CachedFile& directory, Child child) {
  Located place{std::move(child.fd), directory.depth() + 1};
  return {request.shared->nodes.insert(request.served->volume, std::move(place), child.file),
          child.file.entry.attributes};
}

fs::Result<void> check_mode(const CachedFile& node, int mode) {
  // Without AT_EACCESS the kernel would check the real user, and glibc may emulate the flag.
  return checked(::syscall(SYS_faccessat2, node.fd(), "", mode, AT_EMPTY_PATH | AT_EACCESS));
}

// noexec is about programs that run on the server, and the kernel's server ignores it too.
bool may_execute(const Request& request, const CachedFile& node) {
  if (check_mode(node, X_OK)) return true;
  if (!request.volume().quirks().no_exec) return false;
  const auto file = node.attributes();
  return file && file->type == fs::FileType::kRegular && mode_lets_execute(request, node, *file);
}

// As in the kernel's server, the owner always may, because NFS has no open at which to check; and
// a client must read a program to execute it.
fs::Result<void> check_use(const Request& request, const FoundFile& file, Use use) {
  if (file.attributes.type == fs::FileType::kDirectory) return fs::Failure::kIsDirectory;
  if (file.attributes.type != fs::FileType::kRegular) return fs::Failure::kInvalid;
  if (request.owns(file.attributes)) return {};
  file.node->load_permissions();
  return request.as_caller([&]() -> fs::Result<void> {
    auto allowed = check_mode(*file.node, use == Use::kRead ? R_OK : W_OK);
    if (!allowed && use == Use::kRead && may_execute(request, *file.node)) return {};
    return allowed;
  });
}

fs::Result<int> open_for(const Request& request, const FoundFile& file, Use use) {
  if (auto allowed = check_use(request, file, use); !allowed) return allowed.error();
  return file.node->open_data(use);
}

fs::Result<void> sync_metadata(const Request& request, const FoundFile& file) {
  if (request.volume().quirks().in_memory) return {};
  // Opening a device or a FIFO has effects, and a symlink cannot be opened. For those, and for
  // what the server may not read, only the whole file system can be synced.
  const fs::FileType type = file.attributes.type;
  io::Fd fd;
  if (type == fs::FileType::kRegular || type == fs::FileType::kDirectory) {
    fd = reopen(file.node->fd(), O_RDONLY | O_NONBLOCK);
  }
  if ((fd ? ::fsync(fd.get()) : ::syncfs(request.volume().root_fd())) == 0) return {};
  const int code = errno;
  if (code == EINVAL) return {};  // The file system has no way to sync this.
  request.shared->verifier.note_failed_sync(code);
  return failure_of(code);
}

Edit::Edit(const Request& request, const fs::Handle& handle, fs::Change& change)
    : request_(request),
      handle_(handle),
      change_(change),
      window_(request.shared->changes, claimed_inode(handle)) {}

fs::Result<void> Edit::open() {
  auto file = resolve(request_, handle_);
  if (!file) return file.error();
  file_ = std::move(*file);
  return {};
}

fs::Result<void> Edit::open_directory() {
  auto opened = open();
  if (opened && file_.attributes.type != fs::FileType::kDirectory) {
    return fs::Failure::kNotDirectory;
  }
  return opened;
}

fs::Result<void> Edit::commit() {
  finish();
  return sync_metadata(request_, file_);
}

void Edit::finish() {
  if (!file_.node || std::exchange(finished_, true)) return;
  const auto after = file_.node->attributes();
  if (!after) return;
  change_.after = *after;
  if (window_.close()) change_.before = file_.attributes;
}

}  // namespace nfs::local
