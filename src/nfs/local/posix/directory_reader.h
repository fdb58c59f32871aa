// getdents64, one entry at a time.
#pragma once

#include <dirent.h>

#include <array>
#include <cstddef>

namespace nfs::local {

// Reads a directory from where its descriptor stands.
class DirectoryReader {
 public:
  explicit DirectoryReader(int fd) : fd_(fd) {}

  // Null at the end, or after an error. Valid until the next call.
  const dirent64* next();
  int error() const { return error_; }

 private:
  int fd_;
  int error_ = 0;
  size_t position_ = 0;
  size_t filled_ = 0;
  alignas(dirent64) std::array<char, 8192> buffer_;
};

}  // namespace nfs::local
