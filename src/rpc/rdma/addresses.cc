#include "rpc/rdma/addresses.h"

#include <ifaddrs.h>
#include <net/if.h>

#include "rpc/rdma/verbs_handles.h"

namespace rpc::rdma {

bool LocalAddress::is_link_local() const {
  const io::Host host = address.host();
  return host[0] == 0xfe && (host[1] & 0xc0) == 0x80;
}

std::vector<LocalAddress> interface_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, Destroyer<freeifaddrs>> owner(first);
  std::vector<LocalAddress> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr) continue;
    const io::Address address(entry->ifa_addr);
    if (address.family() != AF_INET && address.family() != AF_INET6) continue;
    if (address.is_loopback()) continue;
    addresses.push_back({address, entry->ifa_name, "", (entry->ifa_flags & IFF_RUNNING) != 0});
  }
  return addresses;
}

// Binding is the one test that holds for RoCE, iWARP, IPoIB, bonds and VLANs alike.
std::vector<LocalAddress> local_addresses() {
  std::vector<LocalAddress> addresses = interface_addresses();
  const auto channel = open_event_channel();
  if (!channel) return addresses;
  for (LocalAddress& local : addresses) {
    const auto id = create_id(channel->get());
    if (id && bind_id(**id, local.address) && (*id)->verbs != nullptr) {
      local.rdma_device = ibv_get_device_name((*id)->verbs->device);
    }
  }
  return addresses;
}

io::SysResult<void> try_listen(const io::Address& address) {
  const auto channel = open_event_channel();
  if (!channel) return io::Errno{channel.error().code()};
  const auto id = create_id(channel->get());
  if (!id) return id.error();
  if (const auto bound = bind_id(**id, address); !bound) return bound;
  if (rdma_listen(id->get(), 1) != 0) return io::Errno{errno};
  return {};
}

}  // namespace rpc::rdma
