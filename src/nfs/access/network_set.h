// The networks of a client list.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "io/address.h"

namespace nfs::access {

// The ways to name clients, the most specific first.
enum class ClientKind : uint8_t { kHost, kThisMachine, kNetwork, kPattern, kNetgroup, kEverybody };

struct Network {
  io::Host base{};
  unsigned prefix_bits = 128;  // Of the IPv6 form: 96 more than an IPv4 prefix.
  ClientKind kind = ClientKind::kNetwork;
  std::string written;  // The entry of `clients` that it comes from.
};

// With the bits after the prefix cleared.
io::Host masked(io::Host host, unsigned prefix_bits);

// Finds a host in logarithmic time, and lists the networks as they were added.
class NetworkSet {
 public:
  void push_back(const Network& network);
  bool contains(const io::Host& host) const;

  auto begin() const { return networks_.begin(); }
  auto end() const { return networks_.end(); }

 private:
  std::vector<Network> networks_;
  std::map<io::Host, io::Host> ranges_;  // From first host to last. None overlap.
};

}  // namespace nfs::access
