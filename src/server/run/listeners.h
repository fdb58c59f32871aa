// The TCP, UDP and RDMA listeners that a configuration asks for.
#pragma once

#include <memory>
#include <vector>

#include "rpc/rdma/server.h"
#include "rpc/tcp/listener.h"
#include "rpc/udp/listener.h"
#include "server/run/backend.h"

namespace server::run {

// With `*` as the wildcard of each address family that this machine has.
std::vector<io::Address> addresses_of(const conf::Listen& listen);

// Why no RDMA client could connect, with the remedy, if the reason needs no listener to see.
std::optional<std::string> rdma_obstacle(const conf::Listen& listen, bool has_device);

// A socket may be bound to an address that the machine lacks, and serves once it has it.
void warn_if_absent(const io::Address& address);
stats::Listener tcp_state(std::string_view service, const io::Address& address);

// Threads: only the loop that made it.
// Ownership: stop(), then shut the endpoints down, then destroy this while their loops run.
class Listeners {
 public:
  Listeners(rpc::Memory& memory, std::vector<rpc::Endpoint*> endpoints);

  io::Result<void> open(const conf::Config& config);
  // open() does this too. Call it after a reload, which may have set preallocate.
  io::Result<void> register_preallocated();
  // open() does this too. statd calls there over UDP, and another server may have had the port.
  void open_loopback();
  void stop();

  const Ports& ports() const { return ports_; }
  std::vector<stats::Listener> states() const;

 private:
  struct Tcp {
    std::string_view service;
    std::unique_ptr<rpc::tcp::Listener> listener;
  };

  struct Udp {
    std::string_view service;
    std::unique_ptr<rpc::udp::Listener> listener;
  };

  io::Result<void> open_tcp(const io::Address& host);
  io::Result<void> open_udp(std::string_view service, const std::vector<io::Address>& hosts,
                            uint16_t wanted_port, uint16_t& port);
  io::Result<void> add_udp(std::string_view service, const io::Address& host, uint16_t& port);
  io::Result<void> open_rdma(const conf::Config& config);

  rpc::Memory& memory_;
  const std::vector<rpc::Endpoint*> endpoints_;
  Ports ports_;
  std::vector<Tcp> tcp_;
  std::vector<Udp> udp_;
  std::vector<uint32_t> udp_programs_;
  bool lacks_loopback_udp_ = false;
  std::unique_ptr<rpc::rdma::Server> rdma_;
};

}  // namespace server::run
