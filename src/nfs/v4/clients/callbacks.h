// Calls to a client, on the backchannel of one of its sessions (RFC 8881, 20).
#pragma once

#include "nfs/v4/clients/client.h"

namespace nfs::v4 {

// Each makes one attempt, which ends within seconds. True if the client took it.
// Threads: the background's loop.
io::Task<bool> send_recall(ClientRef client, Stateid delegation, fs::Handle file);
io::Task<bool> send_lock_notice(ClientRef client, std::string owner, fs::Handle file);

}  // namespace nfs::v4
