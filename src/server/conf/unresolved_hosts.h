// Host names in `clients` that gave no address when the conf file was read.
#pragma once

#include <map>
#include <set>

#include "server/conf/config.h"

namespace server::conf {

using HostAddresses = std::map<std::string, std::set<io::Host>>;

std::set<std::string> unresolved_hosts(const Config& config);
HostAddresses resolved_hosts(const Config& config);

void add_resolved_hosts(Config& config, const HostAddresses& found);
// The same, but only for those that no name server answered for.
void keep_unanswered_hosts(Config& config, const HostAddresses& known);

}  // namespace server::conf
