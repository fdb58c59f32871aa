// NFSACL version 3: the side protocol that carries POSIX access control lists for NFSv3.
#pragma once

#include <memory>

#include "nfs/fs/file_system.h"
#include "rpc/dispatch/program.h"

namespace nfs::v3::acl {

// For the loop that `files` serves. `files` must outlive it.
std::unique_ptr<rpc::Program> make_program(fs::FileSystem& files);

}  // namespace nfs::v3::acl
