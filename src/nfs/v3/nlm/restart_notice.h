// Tells clients that this server has restarted, through the system's sm-notify.
#pragma once

#include <string>
#include <vector>

#include "nfs/v3/nlm/callback.h"

namespace nfs::v3::nlm {

// Blocks until `sm_notify` has gone into the background, where it tries each client for a while.
//
// It is given a directory of its own in `state_dir`. The system's directory also lists the servers
// that this machine has mounted, and they would drop this machine's locks.
io::Result<void> announce_restart(const std::string& sm_notify, const std::string& state_dir,
                                  const std::vector<Route>& clients);

}  // namespace nfs::v3::nlm
