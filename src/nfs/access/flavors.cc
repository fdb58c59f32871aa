#include "nfs/access/flavors.h"

#include <algorithm>

namespace nfs::access {

Terms terms_of(const Export& rule, const Flavor& flavor) {
  Terms terms{flavor.read_only.value_or(rule.read_only), rule.identities};
  terms.identities.squash = flavor.squash.value_or(rule.identities.squash);
  return terms;
}

Terms widest_terms(const Export& rule) {
  Terms widest{true, rule.identities};
  Squash& squash = widest.identities.squash;
  squash = Squash::kAll;
  for (const Flavor& flavor : rule.sec) {
    const Terms terms = terms_of(rule, flavor);
    widest.read_only = widest.read_only && terms.read_only;
    if (squash == Squash::kAll || terms.identities.squash == Squash::kNone) {
      squash = terms.identities.squash;
    }
  }
  return widest;
}

std::optional<Terms> terms_for(const Caller& caller, const Export& rule, bool is_at_root) {
  // Such a call does not show which flavor its mount has.
  if (caller.exemption == Exemption::kAnywhere) return widest_terms(rule);
  for (const Flavor& flavor : rule.sec) {
    if (flavor.security == caller.security) return terms_of(rule, flavor);
  }
  if (caller.exemption == Exemption::kAtRoot && is_at_root) return Terms{true, rule.identities};
  return std::nullopt;
}

IdentityMap map_for_managed_groups(const Export& rule) {
  const std::optional<Terms> of_sys = terms_for({}, rule, false);
  const bool has_groups = of_sys && of_sys->identities.squash != Squash::kAll;
  return has_groups ? of_sys->identities : widest_terms(rule).identities;
}

Securities securities_of(const Export& rule) {
  Securities securities;
  for (const Flavor& flavor : rule.sec) securities.push_back(flavor.security);
  return securities;
}

bool takes_kerberos(const Export& rule) {
  const auto is_kerberos = [](const Flavor& one) { return one.security != rpc::Security::kSys; };
  return !rule.refuse && std::ranges::any_of(rule.sec, is_kerberos);
}

}  // namespace nfs::access
