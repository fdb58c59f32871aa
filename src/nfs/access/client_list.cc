#include "nfs/access/client_list.h"

#include <algorithm>

#include "nfs/access/client_names.h"

namespace nfs::access {
namespace {

bool has_address(const ClientList& list, const io::Address& peer, const io::Address& local) {
  return (list.this_machine && is_this_machine(peer, local)) || list.networks.contains(peer.host());
}

bool may_exist(const UnresolvedHost& host) { return host.may_exist; }

}  // namespace

bool is_this_machine(const io::Address& peer, const io::Address& local) {
  return peer.is_loopback() || peer.host() == local.host();
}

bool ClientList::allows(const io::Address& peer, const io::Address& local) const {
  if (has_address(*this, peer, local)) return true;
  if (!names) return false;
  const auto known = names->last_known(peer);
  return known && std::any_of(known->groups.begin(), known->groups.end(),
                              [this](const std::string& group) { return groups.contains(group); });
}

bool ClientList::awaits_name(const io::Address& peer, const io::Address& local) const {
  return names && !has_address(*this, peer, local) && !names->find(peer);
}

bool ClientList::awaits_name_server(const io::Address& peer) const {
  if (std::any_of(unresolved.begin(), unresolved.end(), may_exist)) return true;
  const auto known = names ? names->last_known(peer) : nullptr;
  return known && !known->is_certain && known->names.empty();
}

void ClientList::add(const ClientList& more) {
  this_machine = this_machine || more.this_machine;
  for (const Network& network : more.networks) networks.push_back(network);
  spelling.insert(spelling.end(), more.spelling.begin(), more.spelling.end());
  groups.insert(more.groups.begin(), more.groups.end());
  std::copy_if(more.unresolved.begin(), more.unresolved.end(), std::back_inserter(unresolved),
               may_exist);
  if (more.names) names = more.names;
}

}  // namespace nfs::access
