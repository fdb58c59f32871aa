#include "nfs/local/served_rules.h"

#include <tuple>

#include "nfs/access/admission.h"
#include "nfs/access/flavors.h"
#include "nfs/access/rule_set.h"

namespace nfs::local {

void split_by_rule(ServedExport& served) {
  served.by_rule.clear();
  served.by_outer_export.clear();
  if (!served.settings.rules) return;
  // Out of the way, since it lists every rule's clients and is not to be copied for each.
  access::Export whole = std::exchange(served.settings, {});
  std::map<std::tuple<access::Squash, uint32_t, uint32_t>, std::shared_ptr<GroupCache>> caches;
  std::vector<ServedExport> copies;
  for (const access::Export& rule : whole.rules->rules()) {
    ServedExport& copy = copies.emplace_back(served);
    copy.settings = rule;
    copy.settings.name = whole.name;
    copy.settings.path = whole.path;
    copy.groups = nullptr;
    const access::IdentityMap map = access::map_for_managed_groups(rule);
    if (!rule.manage_gids || map.squash == access::Squash::kAll) continue;
    std::shared_ptr<GroupCache>& cache = caches[{map.squash, map.anon_uid, map.anon_gid}];
    if (!cache) cache = std::make_shared<GroupCache>(map);
    copy.groups = cache;
  }
  served.settings = std::move(whole);
  served.by_rule = std::move(copies);
}

fs::Result<const ServedExport*> as_served_to(const access::Caller& caller,
                                             const ServedExport& served) {
  const auto rule = access::rule_for(caller, served.settings);
  if (rule) return served.settings.rules ? &served.by_rule[*rule] : &served;
  const bool may_pass = rule.error() == access::Refusal::kNameUnknown ||
                        (rule.error() == access::Refusal::kNotInClients &&
                         served.settings.clients.awaits_name_server(caller.peer));
  return may_pass ? fs::Failure::kTryLater : fs::Failure::kAccessDenied;
}

bool has_no_rule_for(const access::Caller& caller, const ServedExport& served) {
  const auto rule = access::rule_for(caller, served.settings);
  return !rule && rule.error() == access::Refusal::kNotInClients;
}

const ServedExport* deciding_on(const access::Caller& caller, const ServedExport* served) {
  if (served->by_outer_export.empty() || !has_no_rule_for(caller, *served)) return served;
  for (const ServedExport& outer : served->by_outer_export) {
    if (!has_no_rule_for(caller, outer)) return &outer;
  }
  return served;
}

}  // namespace nfs::local
