#include <dirent.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <rdma/rdma_cma.h>
#include <rdmapool/verbs.h>

#include <memory>

#include "server/doctor/doctor.h"

namespace server::doctor {
namespace {

using EventChannel = std::unique_ptr<rdma_event_channel, void (*)(rdma_event_channel*)>;

bool kernel_has_devices() {
  const std::unique_ptr<DIR, int (*)(DIR*)> devices(opendir("/sys/class/infiniband"), closedir);
  while (const dirent* entry = devices ? readdir(devices.get()) : nullptr) {
    if (entry->d_name[0] != '.') return true;
  }
  return false;
}

void add_ports(const std::string& name, std::vector<RdmaPort>& ports) {
  const auto device = rdmapool::Device::open(name);
  ibv_device_attr attributes{};
  if (!device || ibv_query_device((*device)->get(), &attributes) != 0) return;
  for (unsigned number = 1; number <= attributes.phys_port_cnt; ++number) {
    ibv_port_attr port{};
    if (ibv_query_port((*device)->get(), static_cast<uint8_t>(number), &port) != 0) continue;
    ports.push_back(
        {name, number, port.state == IBV_PORT_ACTIVE, port.link_layer != IBV_LINK_LAYER_ETHERNET});
  }
}

// Binding is the one test that holds for RoCE, iWARP, IPoIB, bonds and VLANs alike. Gives the
// device's name.
io::SysResult<std::string> try_bind(rdma_event_channel& channel, const io::Address& address) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(&channel, &id, nullptr, RDMA_PS_TCP) != 0) return io::Errno{errno};
  const std::unique_ptr<rdma_cm_id, int (*)(rdma_cm_id*)> owner(id, rdma_destroy_id);
  if (rdma_bind_addr(id, const_cast<sockaddr*>(address.raw())) != 0) return io::Errno{errno};
  return std::string(id->verbs != nullptr ? ibv_get_device_name(id->verbs->device) : "");
}

std::vector<LocalAddress> local_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<LocalAddress> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr) continue;
    const io::Address address(entry->ifa_addr);
    if (address.family() != AF_INET && address.family() != AF_INET6) continue;
    if (!address.is_loopback()) addresses.push_back({address, entry->ifa_name});
  }
  return addresses;
}

}  // namespace

void examine_rdma(const conf::Config& config, Facts& facts) {
  facts.addresses = local_addresses();
  if (config.server.rdma == conf::RdmaMode::kOff) return;
  facts.kernel_has_devices = kernel_has_devices();
  for (const std::string& name : rdmapool::Device::names()) add_ports(name, facts.rdma_ports);
  if (facts.rdma_ports.empty()) return;
  const EventChannel channel(rdma_create_event_channel(), rdma_destroy_event_channel);
  facts.has_connection_manager = channel != nullptr;
  if (!channel) return;
  for (LocalAddress& local : facts.addresses) {
    if (const auto device = try_bind(*channel, local.address)) local.rdma_device = *device;
  }
  const uint16_t port = config.server.rdma_port;
  for (const LocalAddress& local : rdma_addresses(config, facts)) {
    const auto bound = try_bind(*channel, local.address.with_port(port));
    if (!bound) return facts.busy_ports.push_back({"rdma_port", port, bound.error().code});
  }
}

}  // namespace server::doctor
