// Small files, whole, and their folders. These block.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "io/result.h"

namespace io {

// EFBIG if it has more than `max_bytes`.
Result<std::string> read_file(const std::string& path, size_t max_bytes = 16 << 20);

// Only the owner may read the new file. After a crash `path` has all of its old contents or all of
// the new, and once this returns, the new. One writer at a time.
Result<void> replace_file(const std::string& path, std::string_view contents);
// The same, for a large one. An empty piece is the end.
Result<void> replace_file_by_pieces(const std::string& path,
                                    const std::function<std::string()>& next_piece);

// Like mkdir -p, and the new folders survive a crash. If `path` is new, only its owner may use it;
// new folders above it get mode 0755.
SysResult<void> make_private_folder(const std::string& path);

// Where an open file is now, with " (deleted)" after the name of one that has been removed. It asks
// no file system, so unlike the others it never blocks. The kernel says "/" for a file that was
// opened by its handle, and whose name it has not seen. Empty if it fails.
std::string path_of_descriptor(int fd);

}  // namespace io
