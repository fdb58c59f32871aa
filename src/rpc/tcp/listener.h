// RPC over TCP.
#pragma once

#include <memory>
#include <vector>

#include "io/fd.h"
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
  void accept_waiting();

  io::Fd fd_;
  io::Address address_;
  std::vector<Endpoint*> endpoints_;
  size_t next_endpoint_ = 0;
  io::FdWatcher watcher_;
  io::Timer pause_;
};

}  // namespace rpc::tcp
