// Which security flavors a rule takes, and on what terms.
#pragma once

#include <optional>
#include <vector>

#include "nfs/access/caller.h"
#include "nfs/access/export_policy.h"

namespace nfs::access {

struct Terms {
  bool read_only = false;
  IdentityMap identities;
};

Terms terms_of(const Export& rule, const Flavor& flavor);
// The most that any of its flavors gives.
Terms widest_terms(const Export& rule);
// None if the rule does not take the caller's flavor. `is_at_root`: the call names the export's.
std::optional<Terms> terms_for(const Caller& caller, const Export& rule, bool is_at_root);
// For the groups of AUTH_SYS callers under manage_gids. Those that lock may lack `sys`.
IdentityMap map_for_managed_groups(const Export& rule);

// In the order that clients should try them.
using Securities = std::vector<rpc::Security>;
Securities securities_of(const Export& rule);

bool takes_kerberos(const Export& rule);

}  // namespace nfs::access
