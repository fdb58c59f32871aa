#include "nfs/local/posix/directory_reader.h"

#include <sys/types.h>

#include <cerrno>

namespace nfs::local {

const dirent64* DirectoryReader::next() {
  if (position_ == filled_) {
    const ssize_t bytes = ::getdents64(fd_, buffer_.data(), buffer_.size());
    if (bytes < 0) error_ = errno;
    if (bytes <= 0) return nullptr;
    position_ = 0;
    filled_ = static_cast<size_t>(bytes);
  }
  const auto* entry = reinterpret_cast<const dirent64*>(&buffer_[position_]);
  position_ += entry->d_reclen;
  return entry;
}

}  // namespace nfs::local
