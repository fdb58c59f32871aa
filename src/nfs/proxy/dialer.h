// Opens a connection to the upstream on behalf of one client.
#pragma once

#include <set>

#include "io/socket.h"
#include "io/wakeup.h"
#include "nfs/proxy/upstream.h"
#include "rpc/tcp/client.h"

namespace nfs::proxy {

enum class Protocol { kNfs, kMount };  // NFSACL shares NFS's connection.

struct Dialed {
  std::unique_ptr<io::Socket> socket;
  io::Address address;
};

// Threads: one task, on the loop that made it.
class Dialer {
 public:
  Dialer(Upstream& upstream, Counters& counters, Protocol protocol, const io::Address& client)
      : upstream_(upstream), counters_(counters), protocol_(protocol), client_(client) {}

  // Goes round the upstream's addresses until one answers. None if it was cancelled first, or
  // if the upstream is up and has no MOUNT service.
  io::Task<std::optional<Dialed>> dial();
  // dial() returns later, from the loop.
  void cancel();

 private:
  io::Task<std::vector<io::Address>> resolve();
  io::Task<io::Result<io::Address>> locate(io::Address nfs_address);
  io::Task<io::Result<void>> connect(io::Address address);
  io::Task<io::SysResult<void>> connect_from(uint16_t port, io::Address address);
  io::Task<bool> has_no_mount_service(io::Address nfs_address, int failure_code);
  void report(const io::Error& failure);

  Upstream& upstream_;
  Counters& counters_;
  const Protocol protocol_;
  const io::Address client_;
  std::unique_ptr<io::Socket> socket_;
  unsigned first_port_index_ = 0;
  rpc::Interrupter interrupter_;
  io::Wakeup cancelled_;
  std::set<std::string> reported_;  // An outage is logged once, however long it lasts.
};

}  // namespace nfs::proxy
