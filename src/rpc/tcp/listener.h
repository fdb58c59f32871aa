// RPC over TCP.
#pragma once

#include <memory>
#include <vector>

#include "io/acceptor.h"
#include "rpc/dispatch/endpoint.h"

namespace rpc::tcp {

// Accepts on the loop that made it, and hands connections to `endpoints` in turn, on theirs.
// Destroy it before they shut down.
class Listener {
 public:
  static io::Result<std::unique_ptr<Listener>> open(const io::Address& address,
                                                    std::vector<Endpoint*> endpoints);

  // With the port that the system chose, if 0 was asked for.
  const io::Address& address() const { return address_; }

 private:
  Listener(io::Fd fd, std::vector<Endpoint*> endpoints);
  bool find_ready_endpoint();
  void hand_over(io::Fd fd, const io::Address& peer);

  io::Address address_;
  std::vector<Endpoint*> endpoints_;
  size_t next_endpoint_ = 0;
  io::Acceptor acceptor_;
};

}  // namespace rpc::tcp
