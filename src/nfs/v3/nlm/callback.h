// Calls to a client's own lock manager.
#pragma once

#include "rpc/tcp/client.h"

namespace nfs::nlm {

// How a client reached this server, and so how it is called back.
struct Route {
  io::Address peer;
  io::Address local;  // With the lock manager's port.
};

// Connected to the lock manager that the client's portmapper names. Calls come from the address
// that the client mounted, since it recognises them by that.
io::Task<io::Result<std::unique_ptr<rpc::Client>>> connect_back(const Route& route,
                                                                uint16_t portmap_port,
                                                                rpc::Interrupter* interrupter);

// The name that this machine gives in its calls.
const std::string& own_name();

}  // namespace nfs::nlm
