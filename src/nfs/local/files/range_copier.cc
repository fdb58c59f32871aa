#include "nfs/local/files/range_copier.h"

#include <fcntl.h>
#include <unistd.h>

#include "io/time.h"
#include "nfs/local/posix/errors.h"

namespace nfs::local {
namespace {

constexpr uint64_t kCopyStepBytes = 4 << 20;
constexpr uint64_t kCopyBufferBytes = 256 << 10;
constexpr uint64_t kMostBytesInOneCopy = 64 << 20;
constexpr auto kLongestCopy = std::chrono::milliseconds(500);

}  // namespace

RangeCopier::RangeCopier(const End& from, const End& to, uint64_t bytes)
    : from_(from),
      to_(to),
      bytes_(bytes),
      // Looking for a hole in a file that has none may read the whole of its map.
      data_end_(from.attributes.used_bytes < from.attributes.size_bytes ? 0 : bytes) {}

fs::Result<uint64_t> RangeCopier::copy_some() {
  const auto deadline = io::Clock::now() + kLongestCopy;
  while (done_bytes_ < bytes_) {
    const auto stepped = step();
    if (!stepped && done_bytes_ == 0) return stepped.error();
    // After a short copy the client asks for the rest, and gets the error then.
    if (!stepped || worked_bytes_ >= kMostBytesInOneCopy || io::Clock::now() >= deadline) break;
  }
  return done_bytes_;
}

fs::Result<void> RangeCopier::step() {
  uint64_t position = done_bytes_;
  if (position >= data_end_) {
    // The last byte counts as data, and so gives the target its size. Truncating to that size
    // could cut off what another call has just written further on.
    const uint64_t data_start = std::min(find_in_source(position, SEEK_DATA), bytes_ - 1);
    if (data_start == position || to_.offset + position >= to_.attributes.size_bytes) {
      position = data_start;
      data_end_ = std::max(find_in_source(position, SEEK_HOLE), position + 1);
    } else if (punch_hole(std::min(data_start - position, kCopyStepBytes))) {
      return {};
    } else {
      data_end_ = data_start;  // The zeros have to be written.
    }
  }
  const auto moved = move_data(position, std::min(data_end_ - position, kCopyStepBytes));
  if (!moved) return moved.error();
  if (*moved == 0) return fs::Failure::kInvalid;  // The source has been cut short.
  done_bytes_ = position + *moved;
  worked_bytes_ += *moved;
  return {};
}

// Where the file system cannot tell, all is data.
uint64_t RangeCopier::find_in_source(uint64_t position, int whence) const {
  const off_t found = ::lseek(from_.fd, static_cast<off_t>(from_.offset + position), whence);
  if (found < 0) return errno == ENXIO || whence == SEEK_HOLE ? bytes_ : position;
  return std::clamp<uint64_t>(found - from_.offset, position, bytes_);
}

bool RangeCopier::punch_hole(uint64_t bytes) {
  const uint64_t offset = to_.offset + done_bytes_;
  bytes = std::min(bytes, to_.attributes.size_bytes - offset);
  if (::fallocate(to_.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                  static_cast<off_t>(bytes)) != 0) {
    return false;
  }
  done_bytes_ += bytes;
  worked_bytes_ += bytes;
  return true;
}

fs::Result<size_t> RangeCopier::move_data(uint64_t position, size_t bytes) {
  auto from_offset = static_cast<off_t>(from_.offset + position);
  auto to_offset = static_cast<off_t>(to_.offset + position);
  if (buffer_.empty()) {
    const ssize_t copied = ::copy_file_range(from_.fd, &from_offset, to_.fd, &to_offset, bytes, 0);
    if (copied > 0) return static_cast<size_t>(copied);
    // It refuses most pairs of file systems, in many ways. A real fault shows again below.
    buffer_.resize(kCopyBufferBytes);
  }
  ssize_t moved = ::pread(from_.fd, buffer_.data(), std::min(bytes, buffer_.size()), from_offset);
  if (moved > 0) moved = ::pwrite(to_.fd, buffer_.data(), moved, to_offset);
  if (moved < 0) return last_failure();
  return static_cast<size_t>(moved);
}

}  // namespace nfs::local
