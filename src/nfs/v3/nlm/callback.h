// Calls to a client's own lock manager.
#pragma once

#include "nfs/state/client_records.h"
#include "rpc/tcp/client.h"

namespace nfs::v3::nlm {

using state::Route;

// Connected to the lock manager that the client's portmapper names. Calls come from the address
// that the client mounted, since it recognises them by that.
io::Task<io::Result<std::unique_ptr<rpc::Client>>> connect_back(const Route& route,
                                                                bool by_datagram,
                                                                uint16_t portmap_port,
                                                                rpc::Interrupter* interrupter);

// The name that this machine gives in its calls.
const std::string& own_name();

}  // namespace nfs::v3::nlm
