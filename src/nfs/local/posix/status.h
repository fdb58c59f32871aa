// Thin helpers around the system calls that the rest of this folder shares.
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include <array>
#include <string_view>

#include "io/fd.h"
#include "nfs/fs/types.h"

namespace nfs::local {

fs::Failure failure_of(int code);
inline fs::Failure last_failure() { return failure_of(errno); }
// For a call that returns a negative number and sets errno.
fs::Result<void> checked(long status);

// The path that leads to a descriptor's file, for calls that take no O_PATH descriptor.
class ProcPath {
 public:
  explicit ProcPath(int fd);
  const char* c_str() const { return text_.data(); }

 private:
  std::array<char, 32> text_{};
};

// A new description of the same file, if the thread's credentials allow. Sets errno.
io::Fd reopen(int fd, int flags);
// An O_PATH descriptor for the entry itself, even if it is a symlink. Sets errno: EXDEV at a mount
// point, since what is mounted there may hang. In a sandbox that forbids openat2 it does cross, so
// callers still check where they are.
io::Fd open_entry(int directory, const char* name);

// One path component from the wire, checked and terminated.
class Name {
 public:
  static fs::Result<Name> from(std::string_view text);

  const char* c_str() const { return text_.data(); }
  std::string_view view() const { return c_str(); }

 private:
  std::array<char, fs::kMaxNameBytes + 1> text_{};
};

inline bool is_dot_or_dot_dot(std::string_view name) { return name == "." || name == ".."; }

// These return false and set errno on failure.
bool read_status(int fd, struct stat& status);
bool read_status(int fd, struct statx& status);

// Without the two ids, which depend on the export.
fs::Attributes attributes_of(const struct stat& status);
fs::Attributes attributes_of(const struct statx& status);

// 0 if the file system does not record it.
uint64_t birth_ns(const struct statx& status);

// Whether any change from now on must give a file a time of change other than `changed`.
bool has_settled(const fs::Time& changed);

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
