// Reads and changes the table of this machine's rpcbind.
#pragma once

#include <vector>

#include "rpc/portmap/protocol.h"
#include "rpc/tcp/client.h"

namespace rpc::portmap {

// Threads: as Client.
class Rpcbind {
 public:
  explicit Rpcbind(ServerAddress address);

  io::Task<io::Result<std::vector<Entry>>> dump();
  // EPERM if rpcbind says no.
  io::Task<io::Result<void>> set(const Entry& entry) { return change(Operation::kSet, entry); }
  io::Task<io::Result<void>> unset(const Entry& entry) { return change(Operation::kUnset, entry); }

 private:
  io::Task<io::Result<void>> change(Operation operation, const Entry& entry);

  Client client_;
};

// Whether some socket of this machine, on any address of the entry's family, still has the entry's
// port. Nothing is sent. In doubt, true.
bool is_alive(const Entry& entry);

// 0 if the entry is not for TCP or UDP.
uint16_t port_of(const Entry& entry);

}  // namespace rpc::portmap
