// The parts of an audit event that exports and upstreams have in common.
#pragma once

#include "nfs/access/caller.h"
#include "nfs/fs/types.h"
#include "rpc/audit/trail.h"
#include "rpc/wire/header.h"

namespace nfs::fs {

rpc::audit::Event audit_event(const access::Caller& caller, std::string_view operation);

// "ok", or the name of the nearest errno, such as "EACCES".
std::string audit_result(Failure failure);
// Of any version of NFS, or of MOUNT.
std::string audit_result_of_status(uint32_t status);

// Of NFSv3 or NFSACL. Empty for one that changes nothing.
std::string_view audit_operation(const rpc::Procedure& procedure);

}  // namespace nfs::fs
