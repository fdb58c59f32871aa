#include <dirent.h>
#include <rdmapool/verbs.h>

#include <fstream>
#include <memory>

#include "rpc/rdma/verbs_handles.h"
#include "server/doctor/doctor.h"

namespace server::doctor {
namespace {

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
    ports.push_back({name, number, port.state == IBV_PORT_ACTIVE,
                     port.link_layer != IBV_LINK_LAYER_ETHERNET,
                     (*device)->get()->device->transport_type == IBV_TRANSPORT_IWARP});
  }
}

// It asks its peers for their ports on UDP 3935, which is 0F5F.
bool port_mapper_runs() {
  std::ifstream sockets("/proc/net/udp");
  for (std::string slot, local, rest; sockets >> slot >> local && std::getline(sockets, rest);) {
    if (local.ends_with(":0F5F")) return true;
  }
  return false;
}

}  // namespace

void examine_rdma(const conf::Config& config, Facts& facts) {
  facts.addresses = rpc::rdma::interface_addresses();
  if (config.server.rdma == conf::RdmaMode::kOff) return;
  facts.kernel_has_devices = kernel_has_devices();
  for (const std::string& name : rdmapool::Device::names()) add_ports(name, facts.rdma_ports);
  if (facts.rdma_ports.empty()) return;
  facts.has_connection_manager = rpc::rdma::open_event_channel().ok();
  if (!facts.has_connection_manager) return;
  facts.addresses = rpc::rdma::local_addresses();
  facts.has_port_mapper = port_mapper_runs();
  const uint16_t port = config.server.rdma_port;
  for (const LocalAddress& local : rdma_addresses(config, facts)) {
    const auto tried = rpc::rdma::try_listen(local.address.with_port(port));
    if (tried) continue;
    if (tried.error().code != EAFNOSUPPORT) {
      return facts.busy_ports.push_back({"rdma_port", port, tried.error().code});
    }
    facts.refused_ipv6.push_back(local.address);
  }
}

}  // namespace server::doctor
