// The record, in state_dir, of the clients that may hold locks. docs/internals/stored-formats.md
// has its format.
#pragma once

#include <string>
#include <vector>

#include "io/address.h"
#include "io/result.h"

namespace nfs::state {

// How a client reached this server, and so how it is called back.
struct Route {
  io::Address peer;
  io::Address local;  // With the port that it called.
};

// These block.

// Empty if there is no record. Ports are not kept.
io::Result<std::vector<Route>> read_client_records(const std::string& state_dir);
// All or nothing, and on stable storage when it returns.
io::Result<void> write_client_records(const std::string& state_dir,
                                      const std::vector<Route>& clients);

}  // namespace nfs::state
