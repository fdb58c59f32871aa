#include "nfs/local/handles/export_boundary.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/status.h"
#include "nfs/local/posix/transient.h"
#include "nfs/local/worker_thread.h"

namespace nfs::local {
namespace {

constexpr unsigned kSingleSteps = 16;  // Each takes three system calls.

// "../../", to `levels` of at most kStride.
const char* path_upwards(unsigned levels) {
  constexpr size_t kStepBytes = 3;
  static constexpr auto kLongest = [] {
    std::array<char, ExportBoundary::kStride * kStepBytes + 1> path{};
    for (size_t at = 0; at + 1 < path.size(); ++at) path[at] = "../"[at % kStepBytes];
    return path;
  }();
  return &kLongest[(ExportBoundary::kStride - levels) * kStepBytes];
}

}  // namespace

struct ExportBoundary::Ancestor {
  io::Fd fd;
  Position position;
};

ExportBoundary::Position ExportBoundary::Position::of(const struct statx& status) {
  return {status.stx_mnt_id, makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino};
}

ExportBoundary::ExportBoundary(int root, const struct statx& status)
    : root_fd_(root),
      root_(Position::of(status)),
      is_whole_mount_((status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {}

fs::Result<unsigned> ExportBoundary::depth_of(int directory) const {
  struct statx status{};
  if (!read_status(directory, status)) return last_failure();
  Ancestor at{{}, Position::of(status)};
  for (unsigned depth = 0; depth < kSingleSteps; ++depth) {
    if (at.position == root_) return depth;
    auto parent = climb(depth == 0 ? directory : at.fd.get(), at.position, 1);
    if (!parent) return parent.error();
    at = std::move(*parent);
  }
  if (at.position == root_) return kSingleSteps;
  if (on_worker_thread()) return kWouldBlock;
  return depth_in_strides(std::move(at), kSingleSteps);
}

fs::Result<void> ExportBoundary::check(int directory, unsigned depth) const {
  if (depth == 0) return {};
  struct stat status{};
  if (depth <= kStride) {
    if (::fstatat(directory, path_upwards(depth), &status, 0) != 0) return stale_unless_transient();
    if (status.st_ino != root_.inode || status.st_dev != root_.device) return fs::Failure::kStale;
    return {};
  }
  if (on_worker_thread()) return kWouldBlock;
  // The kernel refuses ".." in a directory that has left its mount.
  if (is_whole_mount_) {
    if (!open_entry(directory, "..")) return stale_unless_transient();
    return {};
  }
  const auto found = depth_of(directory);
  if (!found) return is_transient(found.error()) ? found.error() : fs::Failure::kStale;
  return {};
}

// kStale if the mount ends first.
fs::Result<ExportBoundary::Ancestor> ExportBoundary::climb(int directory, const Position& from,
                                                           unsigned levels) const {
  io::Fd fd = open_entry(directory, path_upwards(levels));
  if (!fd) return errno == ENOENT || errno == EXDEV ? fs::Failure::kStale : last_failure();
  struct statx status{};
  if (!read_status(fd.get(), status)) return last_failure();
  const Position position = Position::of(status);
  if (position == from || position.mount_id != root_.mount_id) return fs::Failure::kStale;
  return Ancestor{std::move(fd), position};
}

fs::Result<std::set<ExportBoundary::Position>> ExportBoundary::root_and_above() const {
  std::set<Position> positions{root_};
  auto at = climb(root_fd_, root_, 1);
  while (at && positions.insert(at->position).second) at = climb(at->fd.get(), at->position, 1);
  if (!at && is_transient(at.error())) return at.error();
  return positions;
}

// Halves the stride whenever it would reach the root or pass it, until one step decides.
fs::Result<unsigned> ExportBoundary::depth_in_strides(Ancestor at, unsigned depth) const {
  const auto too_high = root_and_above();
  if (!too_high) return too_high.error();
  for (unsigned stride = kStride;;) {
    auto next = climb(at.fd.get(), at.position, stride);
    if (next && !too_high->contains(next->position)) {
      at = std::move(*next);
      depth += stride;
      if (is_whole_mount_ && depth > kStride) return depth;
    } else if (!next && (stride == 1 || is_transient(next.error()))) {
      return next.error();
    } else if (stride > 1) {
      stride /= 2;
    } else {
      if (next->position != root_) return fs::Failure::kStale;
      return depth + 1;
    }
  }
}

}  // namespace nfs::local
