#include "server/conf/unresolved_hosts.h"

namespace server::conf {
namespace {

template <class AnyConfig, class Visitor>
void for_each_client_list(AnyConfig& config, const Visitor& visit) {
  for (auto& rule : config.exports) visit(rule.clients);
  for (auto& section : config.upstreams) visit(section.proxy.policy.clients);
}

// True if `addresses` has the name.
bool add_addresses(nfs::access::ClientList& list, const std::string& name,
                   const HostAddresses& addresses) {
  const auto found = addresses.find(name);
  if (found == addresses.end()) return false;
  for (const io::Host& host : found->second) {
    list.networks.push_back(
        {.base = host, .kind = nfs::access::ClientKind::kHost, .written = name});
  }
  return true;
}

}  // namespace

std::set<std::string> unresolved_hosts(const Config& config) {
  std::set<std::string> names;
  for_each_client_list(config, [&](const nfs::access::ClientList& list) {
    for (const nfs::access::UnresolvedHost& host : list.unresolved) names.insert(host.name);
  });
  return names;
}

HostAddresses resolved_hosts(const Config& config) {
  HostAddresses addresses;
  for_each_client_list(config, [&](const nfs::access::ClientList& list) {
    for (const nfs::access::Network& network : list.networks) {
      if (network.kind != nfs::access::ClientKind::kHost) continue;
      addresses[network.written].insert(network.base);
    }
  });
  return addresses;
}

void add_resolved_hosts(Config& config, const HostAddresses& found) {
  for_each_client_list(config, [&](nfs::access::ClientList& list) {
    std::erase_if(list.unresolved, [&](const nfs::access::UnresolvedHost& host) {
      return add_addresses(list, host.name, found);
    });
  });
}

void keep_unanswered_hosts(Config& config, const HostAddresses& known) {
  for_each_client_list(config, [&](nfs::access::ClientList& list) {
    std::erase_if(list.unresolved, [&](const nfs::access::UnresolvedHost& host) {
      return host.may_exist && add_addresses(list, host.name, known);
    });
  });
}

}  // namespace server::conf
