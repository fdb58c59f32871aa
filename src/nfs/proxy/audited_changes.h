// Reads from a forwarded call and its reply what the audit log is to say. Safe on any bytes.
#pragma once

#include "rpc/audit/event.h"
#include "rpc/dispatch/call.h"

namespace nfs::proxy {

struct SeenChange {
  rpc::audit::Event event;  // With its operation, places, bytes and result.
  uint32_t index = 0;       // Of its operation, in a compound.
};

// `reply` is a whole one, or empty if none came. Changes that did not run are left out.
std::vector<SeenChange> changes_in(const rpc::CallHeader& header, const rpc::Message& call,
                                   const rpc::XdrWriter& reply);

// `status` is what forwarding the call gave.
void audit_changes(const rpc::Call& call, rpc::Status status, const std::string& section);

}  // namespace nfs::proxy
