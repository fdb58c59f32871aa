// RPC-over-RDMA version 1 (RFC 8166) on librdmacm and libibverbs.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rpc/dispatch/endpoint.h"
#include "rpc/rdma/settings.h"

namespace rpc::rdma {

struct ListenerState {
  io::Address address;
  bool listening = false;
  std::string problem;  // Why not, with the remedy.
};

// Listens on the loop that made it, and hands connections to `endpoints` in turn, on theirs.
// Devices are attached to the pool when a client first comes through them. An address that cannot
// be bound, or whose device goes away, is tried again until it can.
//
// Ownership: stop_listening(), then shut the endpoints down, then destroy this while their loops
// still exist.
class Server {
 public:
  Server(Memory& memory, const Settings& settings, std::vector<Endpoint*> endpoints);
  ~Server();

  // An error says why nobody can connect yet: ENODEV for want of a device, EADDRINUSE,
  // EADDRNOTAVAIL. A loopback address is refused for good, with EINVAL, since the kernel would
  // treat it as a wildcard. An IPv6 address takes only IPv6 connections.
  io::Result<void> listen(const io::Address& address);
  void stop_listening();

  std::vector<ListenerState> listeners() const;

 private:
  class Internals;
  std::unique_ptr<Internals> internals_;
};

}  // namespace rpc::rdma
