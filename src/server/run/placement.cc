#include "server/run/placement.h"

#include <numa.h>
#include <numaif.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "io/log.h"
#include "rpc/rdma/addresses.h"

namespace server::run {
namespace {

using Mask = std::unique_ptr<bitmask, decltype(&numa_bitmask_free)>;

Mask own_mask(bitmask* mask) { return {mask, numa_bitmask_free}; }

std::set<unsigned> members_of(const bitmask& mask) {
  std::set<unsigned> members;
  for (unsigned bit = 0; bit < mask.size; ++bit) {
    if (numa_bitmask_isbitset(&mask, bit) != 0) members.insert(bit);
  }
  return members;
}

bool is_listened_on(const conf::Listen& listen, const rpc::rdma::LocalAddress& local) {
  const auto covers = [&local](const io::Address& host) {
    if (!host.is_wildcard()) return host.host() == local.address.host();
    return host.family() == local.address.family() && !local.is_link_local();
  };
  return (listen.everywhere && !local.is_link_local()) ||
         std::any_of(listen.addresses.begin(), listen.addresses.end(), covers);
}

std::optional<unsigned> node_of_card(const std::string& device) {
  int node = -1;
  std::ifstream file("/sys/class/infiniband/" + device + "/device/numa_node");
  if (!(file >> node) || node < 0) return std::nullopt;
  return node;
}

void read_processors(Topology& topology) {
  const Mask allowed = own_mask(numa_allocate_cpumask());
  topology.processors_of_node.resize(numa_max_node() + 1);
  if (numa_sched_getaffinity(0, allowed.get()) < 0) return;
  for (const unsigned processor : members_of(*allowed)) {
    const int node = numa_node_of_cpu(static_cast<int>(processor));
    if (node >= 0) topology.processors_of_node.at(node).insert(processor);
  }
}

void read_memory_policy(Topology& topology) {
  int mode = MPOL_DEFAULT;
  const Mask named = own_mask(numa_allocate_nodemask());
  if (get_mempolicy(&mode, named->maskp, named->size + 1, nullptr, 0) != 0) return;
  topology.has_memory_policy = mode != MPOL_DEFAULT;
  topology.memory_nodes = members_of(*named);
  if (topology.memory_nodes.empty()) {
    topology.memory_nodes = members_of(*own_mask(numa_get_mems_allowed()));
  }
}

}  // namespace

Topology Topology::of(const conf::Config& config) {
  Topology topology;
  if (!config.wants_rdma() || numa_available() < 0 || numa_max_node() == 0) return topology;
  read_processors(topology);
  read_memory_policy(topology);
  for (const rpc::rdma::LocalAddress& local : rpc::rdma::local_addresses()) {
    if (!local.rdma_device.empty() && is_listened_on(config.server.listen, local)) {
      topology.card_nodes.insert(node_of_card(local.rdma_device));
    }
  }
  return topology;
}

Placement Placement::choose(const Topology& topology, const conf::Config& config) {
  if (!config.rdma.numa_affinity || topology.card_nodes.size() != 1) return {};
  const std::optional<unsigned> node = *topology.card_nodes.begin();
  if (!node || *node >= topology.processors_of_node.size()) return {};
  const std::set<unsigned>& processors = topology.processors_of_node[*node];
  // Workers that are near the card but far from their memory gain nothing, nor the other way round.
  if (processors.empty() || !topology.memory_nodes.contains(*node) ||
      config.pool.numa_node.value_or(*node) != *node) {
    return {};
  }
  return {node, processors, !topology.has_memory_policy};
}

void Placement::prefer_memory() const {
  if (!node) return;
  io::log(io::LogLevel::kInfo, "keeping up to {} workers{} on NUMA node {}, with the RDMA card",
          processors.size(), prefers_memory ? " and memory" : "", *node);
  if (!prefers_memory) return;
  const Mask preferred = own_mask(numa_allocate_nodemask());
  numa_bitmask_setbit(preferred.get(), *node);
  if (set_mempolicy(MPOL_PREFERRED, preferred->maskp, preferred->size + 1) != 0) {
    io::log(io::LogLevel::kWarning, "cannot prefer the memory of NUMA node {}: {}", *node,
            io::describe_errno(errno));
  }
}

void Placement::move_worker(size_t number) const {
  if (!confines_worker(number)) return;
  const Mask mask = own_mask(numa_allocate_cpumask());
  for (const unsigned processor : processors) numa_bitmask_setbit(mask.get(), processor);
  if (numa_sched_setaffinity(0, mask.get()) != 0) {
    io::log(io::LogLevel::kWarning, "cannot move a worker to the card's NUMA node: {}",
            io::describe_errno(errno));
  }
}

}  // namespace server::run
