// Opening a directory's entries. These may block.
#pragma once

#include "nfs/local/operations/admitted_file.h"

namespace nfs::local {

// A directory's entry, opened with the thread's credentials.
struct Child {
  state::FileKey key() const { return {file.device, file.inode}; }

  io::Fd fd;  // O_PATH.
  Identified file;
};

// The parent of the export's root is the root, and a mount point is kCrossDevice.
fs::Result<Child> open_child(const CachedFile& directory, const char* name);
// For an entry that is open already. `fd` is O_PATH.
fs::Result<Child> identify_child(const CachedFile& directory, std::string_view name, io::Fd fd);

// Whether the entry can be looked at by its name alone, which is quicker than opening it.
bool is_plain_entry(const Admission& admission, const CachedFile& directory, std::string_view name);

// Puts it in the open-file cache, since the client is likely to use it next.
FoundFile keep_open(const Admission& admission, const CachedFile& directory, Child child);

}  // namespace nfs::local
