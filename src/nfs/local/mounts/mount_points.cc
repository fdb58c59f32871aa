#include "nfs/local/mounts/mount_points.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "io/text.h"
#include "nfs/local/posix/descent.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/directory_reader.h"
#include "nfs/local/posix/errors.h"

namespace nfs::local {
namespace {

std::string_view last_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

struct OpenDirectory {
  io::Fd fd;
  Identified file;
};

fs::Result<OpenDirectory> open_directory_at(Volume& volume, std::string_view path) {
  io::Fd fd = reopen(volume.root_fd(), O_PATH);
  if (!fd) return last_failure();
  auto file = volume.identify(fd.get(), volume.root_handle());
  for (const std::string_view name : io::path_components(path)) {
    if (!file) break;
    const EntryName where{file->inode, name};
    const NameLock lock = volume.lock_name(where);
    fd = open_entry(fd.get(), std::string(name).c_str());
    if (!fd) return last_failure();
    file = volume.identify(fd.get(), where);
    // A mount point is known by its directory's id.
    if (file && volume.catalogued()) volume.catalogued()->catalog()->pin(file->inode);
  }
  if (!file) return file.error();
  return OpenDirectory{std::move(fd), *file};
}

// A copy of the volume's mount that nothing is mounted in. It takes CAP_SYS_ADMIN.
io::Fd copy_without_mounts(const Volume& volume) {
  return io::Fd(static_cast<int>(::syscall(SYS_open_tree, volume.root_fd(), "",
                                           OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH)));
}

// It has the handle that it has while nothing is mounted on it. So what a client has mounted on it
// stays there when the server's own mount comes or goes.
fs::Result<fs::Entry> really_covered(Volume& volume, int bare_copy, std::string_view path) {
  Descent descent(bare_copy);
  for (const std::string_view name : io::path_components(path)) descent.add(name);
  const auto in_copy = descent.finish();
  if (!in_copy) return in_copy.error();
  alignas(file_handle) std::array<std::byte, sizeof(file_handle) + MAX_HANDLE_SZ> room{};
  auto* const handle = reinterpret_cast<file_handle*>(room.data());
  handle->handle_bytes = MAX_HANDLE_SZ;
  int mount_id = 0;
  if (::name_to_handle_at(in_copy->get(), "", handle, &mount_id, AT_EMPTY_PATH) != 0) {
    return last_failure();
  }
  const io::Fd in_volume(::open_by_handle_at(volume.root_fd(), handle, O_PATH | O_CLOEXEC));
  if (!in_volume) return last_failure();
  const auto file = volume.identify(in_volume.get(), EntryName{});  // There is no catalog.
  if (!file) return file.error();
  return file->entry;
}

// A listing tells the inode number and the type. The other attributes are the directory's.
fs::Result<fs::Entry> covered_as_listed(const Volume& volume, const OpenDirectory& open,
                                        std::string_view name) {
  const Identified& directory = open.file;
  const io::Fd stream = reopen(open.fd.get(), O_RDONLY | O_DIRECTORY);
  if (!stream) return last_failure();
  DirectoryReader reader(stream.get());
  const dirent64* listed = reader.next();
  while (listed != nullptr && listed->d_name != name) listed = reader.next();
  if (listed == nullptr) return failure_of(reader.error() != 0 ? reader.error() : ENOENT);

  const uint64_t mark = volume.key().hash(fmt::format("mount point {} {}", directory.inode, name));
  const Proof proof = Proof::of_number(Proof::Kind::kHandleDigest, mark);
  const uint64_t inode = volume.covered_inode({directory.inode, name}, listed->d_ino);
  fs::Entry entry{encode_handle({volume.id(), inode, proof}, volume.key()),
                  directory.entry.attributes};
  const bool is_directory = listed->d_type == DT_DIR || listed->d_type == DT_UNKNOWN;
  fs::Attributes& attributes = entry.attributes;
  attributes.type = is_directory ? fs::FileType::kDirectory : fs::FileType::kRegular;
  attributes.mode = is_directory ? 0755 : 0644;
  attributes.file_id ^= directory.inode ^ inode;
  return entry;
}

fs::Result<MountPoint> survey_one(Volume& volume, const io::Fd& bare_copy, const Mount& mount,
                                  std::string_view path) {
  const auto directory = open_directory_at(volume, path.substr(0, path.rfind('/')));
  if (!directory) return directory.error();
  auto covered = bare_copy ? really_covered(volume, bare_copy.get(), path)
                           : covered_as_listed(volume, *directory, last_name_of(path));
  if (!covered) return covered.error();

  fs::Attributes& attributes = covered->attributes;
  attributes.links = attributes.type == fs::FileType::kDirectory ? 2 : 1;
  attributes.size_bytes = attributes.used_bytes = 0;
  // Clients must not keep a listing from before the mount, or this one after it.
  attributes.changed.nanoseconds ^= 1;
  attributes.modified.nanoseconds ^= 1;
  attributes.change = fs::ChangeId{1};
  return MountPoint{mount, std::string(path), directory->file, *covered};
}

}  // namespace

fs::Result<std::vector<MountPoint>> MountPoints::survey(Volume& volume, std::string_view root_path,
                                                        std::span<const Mount> mounts) {
  io::Fd bare_copy;
  if (!mounts.empty() && volume.opens_handles()) {
    bare_copy = copy_without_mounts(volume);
    if (!bare_copy && last_failure() == fs::Failure::kTryLater) return fs::Failure::kTryLater;
  }
  const size_t root_bytes = root_path == "/" ? 0 : root_path.size();
  std::vector<MountPoint> points;
  for (const Mount& mount : mounts) {
    auto point =
        survey_one(volume, bare_copy, mount, std::string_view(mount.path).substr(root_bytes));
    if (point) points.push_back(std::move(*point));
    if (!point && point.error() == fs::Failure::kTryLater) return point.error();
  }
  return points;
}

MountPoints::MountPoints(std::vector<MountPoint> points) : points_(std::move(points)) {
  for (size_t index = 0; index < points_.size(); ++index) {
    const MountPoint& point = points_[index];
    const std::string name(last_name_of(point.below_root));
    by_name_.emplace(std::tuple(point.directory.device, point.directory.inode, name), index);
    by_inode_.emplace(claimed_inode(point.covered.handle), index);
  }
}

const MountPoint* MountPoints::named(const state::FileKey& directory, std::string_view name) const {
  const auto found = by_name_.find(std::tuple(directory.device, directory.inode, name));
  return found == by_name_.end() ? nullptr : &points_[found->second];
}

const MountPoint* MountPoints::covering(const fs::Handle& handle) const {
  for (auto [at, last] = by_inode_.equal_range(claimed_inode(handle)); at != last; ++at) {
    if (points_[at->second].covered.handle == handle) return &points_[at->second];
  }
  return nullptr;
}

}  // namespace nfs::local
