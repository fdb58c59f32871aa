// The record, in state_dir, of the clients that may hold locks. docs/locking.md has its format.
#pragma once

#include <string>
#include <vector>

#include "nfs/v3/nlm/callback.h"

namespace nfs::nlm {

// These block.

// Empty if there is no record. Ports are not kept.
io::Result<std::vector<Route>> read_roster(const std::string& state_dir);
// All or nothing, and on stable storage when it returns.
io::Result<void> write_roster(const std::string& state_dir, const std::vector<Route>& clients);

}  // namespace nfs::nlm
