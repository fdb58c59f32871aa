// RPC-over-RDMA version 1 (RFC 8166) on librdmacm and libibverbs.
#pragma once

#include <memory>
#include <vector>

#include "rpc/dispatch/endpoint.h"
#include "rpc/rdma/listener_set.h"

namespace rpc::rdma {

// What the server does on one device.
struct DeviceFeatures {
  std::string device;
  std::string provider;  // Of rdma-core, such as mlx5.
  std::string fabric;
  bool shares_receives = false;
};

// Listens on the loop that made it, and hands connections to `endpoints` in turn, on theirs. An
// address that cannot be bound, or whose device goes away, is tried again until it can.
//
// A device is attached to the pool when a client first comes through it or, if the pool
// preallocates, as soon as the server listens on it.
//
// Ownership: stop_listening(), then shut the endpoints down, then destroy this while their loops
// still exist.
class Server {
 public:
  Server(Memory& memory, const Settings& settings, std::vector<Endpoint*> endpoints);
  ~Server();

  // An error says why nobody can connect yet: ENODEV for want of a device, EADDRINUSE,
  // EADDRNOTAVAIL, EAFNOSUPPORT. A loopback address is refused for good, with EINVAL, since the
  // kernel would treat it as a wildcard. An IPv6 address takes only IPv6 connections.
  io::Result<void> listen(const io::Address& address);
  void stop_listening();

  // Registers the pool's preallocated memory, if it has any, with every device that is listened on.
  io::Result<void> register_preallocated();

  std::vector<ListenerState> listeners() const;
  // Those that are attached.
  std::vector<DeviceFeatures> devices() const;

 private:
  class Internals;
  std::unique_ptr<Internals> internals_;
};

}  // namespace rpc::rdma
