// NFS version 3 (RFC 1813).
#pragma once

#include <memory>

#include "nfs/fs/file_system.h"
#include "rpc/dispatch/program.h"

namespace nfs::v3 {

// For the loop that `files` serves. `files` must outlive it.
std::unique_ptr<rpc::Program> make_program(fs::FileSystem& files);

}  // namespace nfs::v3
