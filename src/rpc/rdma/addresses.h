// This machine's addresses, and the RDMA device behind each.
#pragma once

#include <string>
#include <vector>

#include "io/address.h"

namespace rpc::rdma {

struct LocalAddress {
  io::Address address;
  std::string interface;
  std::string rdma_device;  // Empty if RDMA cannot listen there.
  bool is_up = true;

  bool is_link_local() const;
};

// All but loopback addresses, with no devices.
std::vector<LocalAddress> interface_addresses();
// The same, each with its device.
std::vector<LocalAddress> local_addresses();

// Listens on `address` for a moment. Only that shows a TCP port in the way on iWARP, or a device
// that refuses IPv6.
io::SysResult<void> try_listen(const io::Address& address);

}  // namespace rpc::rdma
