// Which rule of each export applies to one client, and why: `check --client`.
#pragma once

#include "nfs/access/name_service.h"
#include "server/conf/config.h"

namespace server::conf {

struct RuleForClient {
  std::string name;         // The export's, "upstream" or "upstream NAME".
  std::string_view access;  // "read-write", "read-only" or "refused".
  std::string reason;
  std::optional<nfs::access::Export> rule;
  std::optional<Upstream> upstream;  // The section that has `rule`, unless it is an export's.
};

struct ClientRules {
  io::Address address;
  std::vector<std::string> names;
  std::string about_names;  // Empty if no rule depends on a name.
  std::vector<RuleForClient> exports;
};

// `is_own_address`: the server's machine has it. Blocks.
ClientRules rules_for_client(const Config& config, const io::Address& address, bool is_own_address,
                             const nfs::access::NameService& service);

}  // namespace server::conf
