// What the statistics want to know of a forwarded call. Safe on any bytes.
#pragma once

#include <span>

#include "nfs/proxy/protocol.h"
#include "rpc/dispatch/call.h"

namespace nfs::proxy {

// By number, for every minor version.
std::span<const std::string_view> operation_names();

// Notes the call's file and, for a compound, its operations. Kerberos may hide both.
void note_activity(const rpc::Call& call);

// Whether the reply, which is whole, has an error of RPC, NFS or MOUNT.
bool has_failed(const rpc::Call& call);

// Counts the noted operations that were answered. The upstream does not say how long each
// took, so all of `elapsed` goes to the main one: the first that does more than set the scene.
void count_operations(const rpc::Call& call, io::Duration elapsed,
                      std::span<rpc::ProcedureCounters> by_number);

}  // namespace nfs::proxy
