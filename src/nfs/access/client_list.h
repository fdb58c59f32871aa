// The hosts that a `clients` key names.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "io/address.h"
#include "nfs/access/network_set.h"

namespace nfs::access {

class ClientNames;

// Name patterns like *.example.net, and netgroups with their @.
using HostGroups = std::set<std::string, std::less<>>;

// A host name that gave no address.
struct UnresolvedHost {
  std::string name;
  bool may_exist = false;  // No name server answered.
};

// By default, this machine only.
struct ClientList {
  // Never blocks. A host that only its name could let in is not allowed until that is known, and
  // asking starts the look-up.
  bool allows(const io::Address& peer, const io::Address& local) const;
  // Whether allows() may change its answer when a look-up ends, which asking starts.
  bool awaits_name(const io::Address& peer, const io::Address& local) const;
  // Whether it may allow the peer once a name server answers, as none has.
  bool awaits_name_server(const io::Address& peer) const;

  void add(const ClientList& more);

  bool this_machine = true;
  NetworkSet networks;                // `*` is the network with no prefix bits.
  std::vector<std::string> spelling;  // As the conf file has it, for showing.
  HostGroups groups;
  std::vector<UnresolvedHost> unresolved;
  std::shared_ptr<ClientNames> names;  // Knows who is in `groups`. combine_rules() sets it.
};

bool is_this_machine(const io::Address& peer, const io::Address& local);

}  // namespace nfs::access
