// POSIX access control lists, which Linux keeps in extended attributes.
#pragma once

#include "nfs/local/files/cached_file.h"

namespace nfs::local {

fs::Acl acl_from_mode(uint32_t mode);

// It may block.
fs::Result<fs::Acls> read_acls(const FoundFile& file);

}  // namespace nfs::local
