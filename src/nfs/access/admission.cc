#include "nfs/access/admission.h"

#include "nfs/access/client_names.h"
#include "nfs/access/rule_set.h"

namespace nfs::access {

std::optional<Refusal> refusal_of(const Caller& caller, const ClientList& clients, bool secure) {
  if (!clients.allows(caller.peer, caller.local)) return Refusal::kNotInClients;
  if (secure && !caller.privileged_port) return Refusal::kUnprivilegedPort;
  return std::nullopt;
}

io::Result<size_t, Refusal> rule_for(const Caller& caller, const Export& exported) {
  if (!exported.rules) {
    if (const auto refusal = refusal_of(caller, exported.clients, exported.secure)) return *refusal;
    return size_t{0};
  }
  const RuleSet& rules = *exported.rules;
  const Match* match = rules.match_address(caller.peer, caller.local);
  if (match == nullptr && rules.has_groups()) {
    const ClientNames::Answer named = exported.clients.names->find(caller.peer);
    if (!named) return Refusal::kNameUnknown;
    match = rules.match_name(*named);
  } else if (match == nullptr) {
    match = rules.match_name({});
  }
  if (match == nullptr) return Refusal::kNotInClients;
  const Export& rule = rules.rules()[match->rule];
  if (rule.refuse) return Refusal::kByRule;
  if (rule.secure && !caller.privileged_port) return Refusal::kUnprivilegedPort;
  return match->rule;
}

bool awaits_name(const Caller& caller, const Export& exported) {
  if (!exported.clients.names) return false;
  const auto rule = rule_for(caller, exported);
  return !rule && rule.error() == Refusal::kNameUnknown;
}

const char* describe(Refusal refusal) {
  switch (refusal) {
    case Refusal::kNotInClients:
      return "it is not in clients";
    case Refusal::kUnprivilegedPort:
      return "its port is not below 1024, and secure is set";
    case Refusal::kByRule:
      return "its rule refuses it";
    case Refusal::kNameUnknown:
      break;
  }
  return "its name is still being looked up";
}

}  // namespace nfs::access
