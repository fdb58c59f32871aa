// The networks of a client list.
#pragma once

#include <map>
#include <vector>

#include "io/address.h"

namespace nfs::access {

struct Network {
  io::Host base{};
  unsigned prefix_bits = 128;  // Of the IPv6 form: 96 more than an IPv4 prefix.
};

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
