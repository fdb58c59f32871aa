// Where a handle's file is, for showing it to an administrator.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace nfs::fs {
class Handle;
}

namespace nfs::local {

struct ExportResources;

struct FilePlace {
  std::string path;  // Starts with the export's name. Empty if it is not known.
  std::optional<uint64_t> inode;
};

// Asks only the open-file cache and the kernel's cache of names, so it waits for no disk.
FilePlace place_of(ExportResources& resources, const fs::Handle& handle);

}  // namespace nfs::local
