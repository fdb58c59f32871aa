#include "nfs/local/handles/volume.h"

#include <byteswap.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/sysmacros.h>

#include <cstring>
#include <thread>

#include "nfs/local/handles/kernel_handle.h"
#include "nfs/local/handles/mount_description.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/name.h"
#include "nfs/local/posix/status.h"
#include "nfs/local/posix/transient.h"
#include "nfs/local/worker_thread.h"

namespace nfs::local {
namespace {

constexpr size_t kMaxLowerInodes = 250'000;

constexpr Proof kCataloguedProof{.kind = Proof::Kind::kCatalogued, .size = 1};

dev_t device_of(const struct statx& status) {
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

// A btrfs handle starts with the inode number and then the subvolume's.
uint64_t subvolume_of(const Proof& proof) {
  uint64_t subvolume = 0;
  std::memcpy(&subvolume, &proof.bytes[sizeof(uint64_t)], sizeof subvolume);
  return subvolume;
}

// Birth times come from a clock that ticks. The file is held open until that has moved on, so
// no later file can have both its inode number and its birth time.
void outwait_birth_tick(uint64_t born_ns) {
  constexpr uint64_t kLongestTickNs = 20'000'000;
  while (true) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    const uint64_t now_ns = static_cast<uint64_t>(now.tv_sec) * std::nano::den + now.tv_nsec;
    if (now_ns > born_ns || born_ns - now_ns > kLongestTickNs) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

io::Error export_error(const access::Export& settings, int code, std::string_view problem) {
  return {code,
          fmt::format("export {}: cannot serve {}: {}", settings.name, settings.path, problem)};
}

}  // namespace

io::Result<std::shared_ptr<Volume>> Volume::open(const access::Export& settings,
                                                 const HandleKey& key) {
  io::Fd root(::open(settings.path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct statx status{};
  if (!root || !read_status(root.get(), status)) {
    const int code = errno;
    return export_error(
        settings, code,
        io::describe_errno(code) + "; set path to a directory that this user can read");
  }
  if ((status.stx_mask & STATX_MNT_ID) == 0) {
    return export_error(settings, ENOSYS, "it takes Linux 5.8 or later");
  }
  if (!reopen(root.get(), O_PATH)) return export_error(settings, ENOENT, "mount /proc first");
  auto quirks = FileSystemQuirks::of(root.get());
  if (!quirks) {
    return export_error(settings, quirks.error().code, io::describe_errno(quirks.error().code));
  }

  std::shared_ptr<Volume> volume(new Volume(std::move(root), status, std::move(*quirks), key));
  if (const auto chosen = volume->choose_proof(); !chosen) {
    if (chosen.error() == fs::Failure::kTryLater) {
      return export_error(settings, EAGAIN, "descriptors or memory ran short; try again");
    }
    return export_error(settings, EOPNOTSUPP,
                        "its file system has neither file handles nor birth times, so a deleted "
                        "file could be taken for a new one; export a directory on another");
  }
  if (volume->needs_unique_inodes() && !has_unique_inodes(volume->root_fd(), status.stx_ino)) {
    return export_error(settings, EOPNOTSUPP,
                        "the overlay's layers are on different file systems, so one file could be "
                        "taken for another; mount it with xino=on");
  }
  volume->id_ = ExportId{key.hash(fmt::format("export {} {} {} {}", volume->quirks_.lasting_id,
                                              status.stx_ino, volume->root_mark(), settings.name))};
  volume->root_handle_ = encode_handle({volume->id_, status.stx_ino, volume->root_proof_}, key);
  if (volume->quirks_.file_ids != FileIds::kLasting) {
    if (auto opened = volume->open_catalog(settings, status); !opened) {
      return export_error(settings, opened.error().code(), opened.error().message());
    }
  }
  return volume;
}

// The root's handle was made from ids that do not last, so the catalog keeps the first one. That is
// also the handle which version 0.1.0 gave, if the file system has stayed mounted since.
io::Result<void> Volume::open_catalog(const access::Export& settings, const struct statx& root) {
  const auto mount = MountDescription::of(mount_id_);
  if (!mount) return io::system_error("cannot find it in /proc/self/mountinfo", mount.error().code);
  std::string path;
  if (!key_.state_dir().empty()) {
    const uint64_t name = key_.hash(
        fmt::format("catalog of {} {}{}{}", mount->type, settings.path, '\0', settings.name));
    path = fmt::format("{}/catalog-{:016x}", key_.state_dir(), name);
  }
  const uint64_t source =
      key_.hash(fmt::format("source {} {} {}", mount->lasting_source(), mount->root,
                            CataloguedFiles::marks_of(root_.get(), root, quirks_).inode));
  auto catalog = Catalog::open(path, key_, source, root_handle_, Catalog::Memory::of_process());
  if (!catalog) return catalog.error();
  if (!path.empty()) Catalog::keep_until_used(*catalog);
  root_handle_ = (*catalog)->root();
  id_ = claimed_export(root_handle_);
  opens_handles_ = false;
  catalogued_ =
      std::make_unique<CataloguedFiles>(std::move(*catalog), root_.get(), mount_id_, quirks_);
  return {};
}

Volume::Volume(io::Fd root, const struct statx& status, FileSystemQuirks quirks,
               const HandleKey& key)
    : root_(std::move(root)),
      root_device_(device_of(status)),
      root_inode_(status.stx_ino),
      mount_id_(status.stx_mnt_id),
      quirks_(std::move(quirks)),
      key_(key),
      boundary_(root_.get(), status),
      upper_layer_birth_ns_(quirks_.overlay ? upper_layer_birth_ns(root_.get()) : 0),
      inode_search_(root_.get(), root_inode_, [this](int fd) {
        struct statx found{};
        return check_inside(fd, found);
      }) {}

// A shortage must not decide it, since the export's id depends on it.
fs::Result<void> Volume::choose_proof() {
  const auto proof = kernel_proof(root_.get());
  if (proof) {
    root_proof_ = *proof;
    if (proof->kind != Proof::Kind::kKernelHandle) return {};
    opens_handles_ = static_cast<bool>(open_by_proof(*proof));
    if (!opens_handles_ && last_failure() == fs::Failure::kTryLater) return fs::Failure::kTryLater;
    return {};
  }
  if (proof.error() == fs::Failure::kTryLater) return proof.error();
  struct statx status{};
  if (!read_status(root_.get(), status)) return last_failure();
  const bool needs_proofs =
      quirks_.file_ids == FileIds::kLasting || quirks_.file_ids == FileIds::kUnknown;
  if (needs_proofs && (status.stx_mask & STATX_BTIME) == 0) return fs::Failure::kNotSupported;
  root_proof_ = birth_proof(status);
  return {};
}

// Tells the root from an earlier directory with its inode number. Only a plain kernel handle will
// do: an overlay's proofs change with the kernel's version, and a birth time with a copy-up.
std::string Volume::root_mark() const {
  std::string mark;
  if (root_proof_.kind != Proof::Kind::kKernelHandle) return mark;
  for (const std::byte byte : std::span(root_proof_.bytes).first(root_proof_.size)) {
    mark += fmt::format("{:02x}", to_integer<int>(byte));
  }
  return mark;
}

// The files of lower layers all have the same proof then.
bool Volume::needs_unique_inodes() const {
  return quirks_.overlay && root_proof_.kind == Proof::Kind::kBirthTime;
}

bool Volume::is_root(dev_t device, uint64_t inode) const {
  return (inode == root_inode_ || inode == claimed_inode(root_handle_)) && device == root_device_;
}

bool Volume::is_same_as(const Volume& other) const {
  if (catalogued_ && other.catalogued_ && catalogued_->catalog() != other.catalogued_->catalog()) {
    return false;
  }
  return root_handle_ == other.root_handle_ && mount_id_ == other.mount_id_ &&
         root_inode_ == other.root_inode_;
}

// The fallback goes by inode numbers, so to it another subvolume is another file system. So is a
// layer of an overlay, which shows a device of its own for a file whose number may not be unique.
bool Volume::is_inside(const struct statx& status) const {
  if (status.stx_mnt_id != mount_id_) return false;
  const bool numbers_repeat = (quirks_.subvolumes && !opens_handles_) || needs_unique_inodes();
  return !numbers_repeat || device_of(status) == root_device_;
}

fs::Result<Proof> Volume::kernel_proof(int fd) const {
  KernelHandle handle;
  if (!quirks_.overlay || !handle.read(fd, KernelHandle::kForComparing)) {
    // The other kind of handle would make another proof.
    if (quirks_.overlay && (errno == ENOMEM || errno == EIO)) return last_failure();
    if (!handle.read(fd, 0)) return last_failure();
  }

  const auto bytes = std::span(handle.bytes).first(handle.size);
  if (quirks_.overlay || bytes.size() > Proof::kMaxBytes) {
    // The prefix keeps a digest from ever being a signature, whose message starts with a version.
    std::string message = "handle ";
    message.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return Proof::of_number(Proof::Kind::kHandleDigest, key_.hash(message));
  }
  Proof proof{.kernel_type = static_cast<uint16_t>(handle.type),
              .size = static_cast<uint8_t>(bytes.size())};
  std::copy(bytes.begin(), bytes.end(), proof.bytes.begin());
  return proof;
}

Proof Volume::birth_proof(const struct statx& status) {
  const uint64_t born_ns = birth_ns(status);
  if (upper_layer_birth_ns_ != 0) {
    const std::lock_guard lock(lower_mutex_);
    if (born_ns < upper_layer_birth_ns_) {
      if (lower_inodes_.size() >= kMaxLowerInodes) lower_inodes_.clear();
      lower_inodes_.insert(status.stx_ino);
    }
    if (lower_inodes_.contains(status.stx_ino)) return Proof::of_number(Proof::Kind::kBirthTime, 0);
  }
  outwait_birth_tick(born_ns);
  return Proof::of_number(Proof::Kind::kBirthTime, born_ns);
}

fs::Result<void> Volume::check_inside(int fd, struct statx& status) const {
  if (!read_status(fd, status)) return stale_unless_transient();
  if (!is_inside(status)) return fs::Failure::kStale;
  return {};
}

fs::Result<void> Volume::check_named_by(const HandleFields& fields, int fd) const {
  struct statx status{};
  if (auto inside = check_inside(fd, status); !inside) return inside;
  if (status.stx_ino != fields.inode) return fs::Failure::kStale;
  if (fields.proof.kind != Proof::Kind::kBirthTime) {
    const auto proof = kernel_proof(fd);
    if (!proof && is_transient(proof.error())) return proof.error();
    if (!proof || *proof != fields.proof) return fs::Failure::kStale;
    return {};
  }
  // A lower layer never changes, so its inode numbers are never used again.
  if (quirks_.overlay && fields.proof == Proof::of_number(Proof::Kind::kBirthTime, 0)) return {};
  if (fields.proof == Proof::of_number(Proof::Kind::kBirthTime, birth_ns(status))) return {};
  return fs::Failure::kStale;
}

// Clients take two files with one id for the same file, so a subvolume marks the high bits.
uint64_t Volume::file_id(uint64_t inode, const Proof& proof) const {
  if (!quirks_.subvolumes || !opens_handles_) return inode;
  return inode ^ bswap_64(subvolume_of(proof) ^ subvolume_of(root_proof_));
}

uint64_t Volume::covered_inode(const EntryName& where, uint64_t listed) const {
  if (!catalogued_) return listed;
  return key_.hash(fmt::format("covered {} {}", where.parent, where.name)) >> 2 | uint64_t{1} << 62;
}

NameLock Volume::lock_names(const EntryName& name, const EntryName& other) const {
  return catalogued_ ? catalogued_->lock(name, other) : NameLock{};
}

fs::Result<Identified> Volume::identify(int fd, const EntryName& where) {
  struct statx status{};
  if (!read_status(fd, status)) return last_failure();
  if (!is_inside(status)) return fs::Failure::kAccessDenied;
  if (!catalogued_) return identify_by_proof(fd, status);
  const auto id = catalogued_->id_of(where, fd, status);
  if (!id) return id.error();
  if (*id == claimed_inode(root_handle_)) return describe(status, root_handle_, *id);
  return describe(status, encode_handle({id_, *id, kCataloguedProof}, key_), *id);
}

fs::Result<Identified> Volume::identify(int fd, const fs::Handle& handle) {
  struct statx status{};
  if (!read_status(fd, status)) return last_failure();
  if (!is_inside(status)) return fs::Failure::kAccessDenied;
  if (catalogued_) return describe(status, handle, claimed_inode(handle));
  auto file = identify_by_proof(fd, status);
  if (file) file->entry.handle = handle;  // An earlier run may have had another kind of proof.
  return file;
}

fs::Result<Identified> Volume::identify_by_proof(int fd, const struct statx& status) {
  const bool by_birth = root_proof_.kind == Proof::Kind::kBirthTime;
  const auto proof = by_birth ? fs::Result<Proof>(birth_proof(status)) : kernel_proof(fd);
  if (!proof) return proof.error();
  return describe(status, encode_handle({id_, status.stx_ino, *proof}, key_),
                  file_id(status.stx_ino, *proof));
}

Identified Volume::describe(const struct statx& status, const fs::Handle& handle,
                            uint64_t file_id) const {
  Identified file{
      {handle, attributes_of(status)}, device_of(status), claimed_inode(handle), status.stx_ino};
  file.entry.attributes.file_system_id = static_cast<uint64_t>(id_);
  file.entry.attributes.file_id = file_id;
  return file;
}

bool Volume::keeps_hints() const {
  return !catalogued_ && (!opens_handles_ || quirks_.long_handles);
}

void Volume::saw(uint64_t inode, uint64_t parent, std::string_view name) {
  if (keeps_hints() && !is_dot_or_dot_dot(name)) inode_search_.remember(inode, parent, name);
}

void Volume::saw_deleted(const fs::Handle& handle) {
  if (keeps_hints()) inode_search_.remember_missing(handle);
}

io::Fd Volume::open_by_proof(const Proof& proof) const {
  KernelHandle handle{.size = proof.size, .type = proof.kernel_type};
  std::copy_n(proof.bytes.begin(), proof.size, handle.bytes.begin());
  return io::Fd(::open_by_handle_at(root_.get(), handle.raw(), O_PATH | O_CLOEXEC));
}

fs::Result<Located> Volume::locate(const fs::Handle& handle) {
  const std::optional<HandleFields> fields = decode_handle(handle, key_);
  if (!fields) return fs::Failure::kBadHandle;
  const bool is_catalogued = fields->proof.kind == Proof::Kind::kCatalogued;
  if (catalogued_ && (is_catalogued || handle == root_handle_)) {
    return catalogued_->locate(fields->inode);
  }
  // Version 0.1.0 took such a file system at its word, so that handle may be another file's by now.
  if (catalogued_ || is_catalogued) return fs::Failure::kStale;
  if (!opens_handles_ || fields->proof.kind != Proof::Kind::kKernelHandle) {
    return inode_search_.find(handle, fields->inode,
                              [&](int fd) { return check_named_by(*fields, fd); });
  }

  io::Fd file = open_by_proof(fields->proof);
  struct stat status{};
  if (!file || !read_status(file.get(), status)) {
    return errno == ENOENT || errno == EINVAL ? fs::Failure::kStale : last_failure();
  }
  if (status.st_ino != fields->inode || status.st_nlink == 0) return fs::Failure::kStale;
  if (!S_ISDIR(status.st_mode)) return Located{std::move(file)};
  const auto depth = boundary_.depth_of(file.get());
  if (!depth) return depth.error();
  return Located{std::move(file), *depth};
}

fs::Result<void> Volume::check_in_place(const fs::Handle& handle, const Located& directory) {
  if (opens_handles_ || on_worker_thread() || !boundary_.must_climb(directory.depth) ||
      shows_whole_file_system(mount_id_)) {
    return boundary_.check(directory.fd.get(), directory.depth);
  }
  // The fallback knows the way down. In a bind mount, each ".." costs as much as all of that.
  if (const auto place = locate(handle); !place) return place.error();
  return {};
}

}  // namespace nfs::local
