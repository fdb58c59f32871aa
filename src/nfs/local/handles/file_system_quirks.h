// What differs from one kind of file system to the next.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "io/result.h"

namespace nfs::local {

// How far a file system's inode numbers, handles and birth times tell its files apart.
enum class FileIds : uint8_t {
  kLasting,  // Through evictions from the kernel's cache, remounts, and the reuse of a number.
  kUnknown,
  kUpToDaemon,  // FUSE. A handle is the daemon's number for a file while the kernel has it cached.
  kMadeUp,      // The disk has no inodes, so the kernel numbers files as it comes across them.
};

struct FileSystemQuirks {
  // `root` is a directory, open for reading.
  static io::SysResult<FileSystemQuirks> of(int root);

  bool in_memory = false;      // Nothing waits for a disk, and there is nothing to sync.
  bool quick_status = false;   // An open file's attributes and cached ACL are at hand.
  bool overlay = false;        // Deleting a lower layer's file leaves its link count as it was.
  bool subvolumes = false;     // Inode numbers repeat.
  bool stable_cookies = true;  // A directory offset holds its place while entries come and go.
  FileIds file_ids = FileIds::kLasting;
  bool merges_directories = false;  // A directory's number and birth time are any one branch's.
  bool long_handles = false;        // A file's may not fit in a proof, although the root's does.
  bool hides_open_files = false;    // Removing an open file only renames it, until it is closed.
  bool quotas = true;               // False only where they cannot be turned on later.
  bool access_times = true;
  bool no_exec = false;  // The kernel denies X_OK on every regular file.
  uint64_t max_file_bytes = INT64_MAX;
  // Tells it from others, whatever its device number. Empty if nothing does.
  std::string lasting_id;
};

// For a file system without FileIds::kLasting: false if `inode`, the number of the file `fd`, may
// be another once the kernel has evicted the file.
bool has_lasting_inode(int fd, uint64_t inode, const FileSystemQuirks& quirks);

// Whether a file system that hides_open_files gives them such names.
bool is_name_of_hidden_file(std::string_view name);

// False for a bind mount of a directory further down, and if it cannot tell.
bool shows_whole_file_system(uint64_t mount_id);

// For an overlay: false if its layers are on different file systems and xino is off.
bool has_unique_inodes(int directory, uint64_t inode);

// For an overlay: a time that only files of its lower layers were born before; 0 if unknown.
uint64_t upper_layer_birth_ns(int directory);

}  // namespace nfs::local
