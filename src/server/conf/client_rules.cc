#include "server/conf/client_rules.h"

#include "nfs/access/flavors.h"
#include "nfs/access/rule_set.h"
#include "server/conf/flavors.h"
#include "server/conf/text.h"

namespace server::conf {
namespace {

struct AskingClient {
  const nfs::access::Match* match_in(const nfs::access::RuleSet& rules) const {
    const nfs::access::Match* match = rules.match_address(peer, local);
    return match != nullptr ? match : rules.match_name(named);
  }

  io::Address peer;
  io::Address local;
  nfs::access::NamedClient named;
};

std::string entry_in_words(const nfs::access::Match& match) {
  using nfs::access::ClientKind;
  switch (match.kind) {
    case ClientKind::kHost:
      return "the host " + match.written;
    case ClientKind::kNetwork:
      return "the network " + match.written;
    case ClientKind::kPattern:
      return "the pattern " + match.written;
    case ClientKind::kNetgroup:
      return "the netgroup " + match.written;
    case ClientKind::kThisMachine:
    case ClientKind::kEverybody:
      break;
  }
  return match.written;
}

RuleForClient rule_for_client(std::vector<nfs::access::Export> rules, const AskingClient& client) {
  const nfs::access::RuleSet all(std::move(rules));
  const std::string& name = all.rules().front().name;
  const nfs::access::Match* const best = client.match_in(all);
  if (best == nullptr) return {name, "refused", "no rule has it among its clients"};

  const nfs::access::Export& rule = all.rules()[best->rule];
  std::string reason = fmt::format("it matches {} at {}", entry_in_words(*best), rule.origin);
  if (rule.refuse) reason += ", and that rule refuses its clients";
  for (const nfs::access::Export& other : all.rules()) {
    if (&other == &rule) continue;
    const nfs::access::RuleSet alone({other});
    if (const nfs::access::Match* match = client.match_in(alone)) {
      reason += fmt::format("; {} at {} {}", entry_in_words(*match), other.origin,
                            match->kind == best->kind ? "comes later" : "is less specific");
    }
  }
  if (nfs::access::takes_kerberos(rule)) reason += "; its flavors are " + join(words_of(rule.sec));
  const bool read_only = nfs::access::widest_terms(rule).read_only;
  const char* const access = rule.refuse ? "refused" : read_only ? "read-only" : "read-write";
  return {name, access, std::move(reason), rule};
}

std::string names_in_words(const nfs::access::NamedClient& client) {
  if (!client.is_certain) return "no name server answers, so it is in no pattern or netgroup";
  if (!client.names.empty()) return "its name is " + join(client.names, " or ");
  return "it has no name that leads back to its address, so it is in no pattern or netgroup";
}

}  // namespace

ClientRules rules_for_client(const Config& config, const io::Address& address, bool is_own_address,
                             const nfs::access::NameService& service) {
  AskingClient client{address, is_own_address ? address : io::Address()};
  ClientRules result{address};
  nfs::access::HostGroups groups;
  for (const nfs::access::Export& rule : config.exports) {
    groups.insert(rule.clients.groups.begin(), rule.clients.groups.end());
  }
  for (const Upstream& section : config.upstreams) {
    const nfs::access::HostGroups& more = section.proxy.policy.clients.groups;
    groups.insert(more.begin(), more.end());
  }
  if (!groups.empty()) {
    client.named = nfs::access::look_up_client(service, address, groups);
    result.names = client.named.names;
    result.about_names = names_in_words(client.named);
  }
  for (std::vector<nfs::access::Export>& rules : nfs::access::rules_by_name(config.exports)) {
    result.exports.push_back(rule_for_client(std::move(rules), client));
  }
  for (const Upstream* upstream : config.distinct_upstreams()) {
    RuleForClient& found =
        result.exports.emplace_back(rule_for_client(config.rules_of(*upstream), client));
    if (found.rule) found.upstream.emplace(*upstream).proxy.policy = *found.rule;
  }
  return result;
}

}  // namespace server::conf
