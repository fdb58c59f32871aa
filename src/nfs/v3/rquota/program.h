// Answers a client's `quota` command, whichever NFS version it has mounted. Nothing can be set.
#pragma once

#include <memory>

#include "nfs/fs/file_system.h"
#include "nfs/v3/rquota/protocol.h"
#include "rpc/dispatch/program.h"

namespace nfs::v3::rquota {

// For the loop that `files` serves. `files` must outlive it.
std::unique_ptr<rpc::Program> make_program(fs::FileSystem& files);

}  // namespace nfs::v3::rquota
