// Takes calls over UDP, for MOUNT, locks and quotas. NFS itself is never served so.
#pragma once

#include "io/watchers.h"
#include "rpc/udp/exchange.h"

namespace rpc::udp {

// All of one host's calls go to one endpoint, so that they keep their order.
//
// Threads: only the loop that made it.
// Ownership: destroy it before the endpoints shut down. The port stays bound until they have.
class Listener {
 public:
  // `programs` must have no bulk data in their replies.
  static io::Result<std::unique_ptr<Listener>> open(const io::Address& address,
                                                    std::vector<uint32_t> programs,
                                                    std::vector<Endpoint*> endpoints);

  const io::Address& address() const { return port_->socket.address(); }

 private:
  Listener(std::shared_ptr<Port> port, std::vector<Endpoint*> endpoints);
  bool hand_over_one();

  const std::shared_ptr<Port> port_;
  const std::vector<Endpoint*> endpoints_;
  io::FdWatcher watcher_;
};

}  // namespace rpc::udp
