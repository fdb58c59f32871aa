#include "nfs/access/rule_set.h"

#include <algorithm>
#include <tuple>

#include "nfs/access/client_names.h"
#include "nfs/access/flavors.h"

namespace nfs::access {
namespace {

const Match* earlier_of(const Match* best, const Match& other) {
  const bool wins =
      best == nullptr || std::tie(other.kind, other.rule) < std::tie(best->kind, best->rule);
  return wins ? &other : best;
}

Export combine(std::vector<Export> rules, const std::shared_ptr<ClientNames>& names) {
  Export whole = rules.front();
  if (rules.size() == 1 && whole.clients.groups.empty() && !whole.refuse) return whole;
  whole.clients = {.this_machine = false};
  for (const Export& rule : rules) {
    if (whole.mountpoint.empty()) whole.mountpoint = rule.mountpoint;
    if (!rule.clients.groups.empty()) whole.clients.names = names;
    whole.is_from_exports_file = whole.is_from_exports_file && rule.is_from_exports_file;
    whole.crossmnt = whole.crossmnt || rule.crossmnt;  // A refusal reaches across too.
    if (rule.refuse) continue;
    whole.clients.add(rule.clients);
    if (!widest_terms(rule).identities.allows_root()) continue;
    whole.identities = rule.identities;
    whole.sec = rule.sec;
  }
  // Where an export is listed, no client at all would read as everybody, or as this machine.
  if (std::all_of(rules.begin(), rules.end(), [](const Export& rule) { return rule.refuse; })) {
    whole.clients.spelling = {"(nobody)"};
  }
  whole.rules = std::make_shared<const RuleSet>(std::move(rules));
  return whole;
}

}  // namespace

RuleSet::RuleSet(std::vector<Export> rules) : rules_(std::move(rules)) {
  for (size_t rule = 0; rule < rules_.size(); ++rule) {
    const ClientList& clients = rules_[rule].clients;
    if (clients.this_machine) {
      const Match entry{rule, ClientKind::kThisMachine, "this-machine"};
      keep_first(this_machine_ ? *this_machine_ : this_machine_.emplace(entry), entry);
    }
    for (const Network& network : clients.networks) add_network(network, rule);
    for (const std::string& group : clients.groups) {
      const Match entry{rule, group.starts_with('@') ? ClientKind::kNetgroup : ClientKind::kPattern,
                        group};
      keep_first(groups_.try_emplace(group, entry).first->second, entry);
    }
  }
}

void RuleSet::add_network(const Network& network, size_t rule) {
  const Match entry{rule, network.kind, network.written};
  if (network.kind == ClientKind::kHost) {
    keep_first(hosts_.try_emplace(network.base, entry).first->second, entry);
  } else if (network.kind == ClientKind::kEverybody) {
    keep_first(everybody_ ? *everybody_ : everybody_.emplace(entry), entry);
  } else if (const Match* wider = first_network_with(network)) {
    keep_first(*wider, entry);
  } else {
    networks_[network.prefix_bits].emplace(masked(network.base, network.prefix_bits), entry);
  }
}

// One entry may stand for several addresses, and is reported once.
void RuleSet::keep_first(const Match& first, Match entry) {
  const bool is_reported = !hidden_.empty() && hidden_.back().entry.rule == entry.rule &&
                           hidden_.back().entry.written == entry.written;
  if (first.rule != entry.rule && !is_reported) hidden_.push_back({std::move(entry), first});
}

const Match* RuleSet::first_network_with(const Network& inner) const {
  const Match* best = nullptr;
  for (const auto& [prefix_bits, networks] : networks_) {
    if (prefix_bits > inner.prefix_bits) break;
    const auto found = networks.find(masked(inner.base, prefix_bits));
    if (found != networks.end()) best = earlier_of(best, found->second);
  }
  return best;
}

const Match* RuleSet::match_address(const io::Address& peer, const io::Address& local) const {
  const Network host{peer.host()};
  if (const auto found = hosts_.find(host.base); found != hosts_.end()) return &found->second;
  if (this_machine_ && is_this_machine(peer, local)) return &*this_machine_;
  return first_network_with(host);
}

const Match* RuleSet::match_name(const NamedClient& client) const {
  const Match* best = everybody_ ? &*everybody_ : nullptr;
  for (const std::string& group : client.groups) {
    const auto found = groups_.find(group);
    if (found != groups_.end()) best = earlier_of(best, found->second);
  }
  return best;
}

std::vector<std::vector<Export>> rules_by_name(std::vector<Export> rules) {
  std::vector<std::vector<Export>> exports;
  std::map<std::string, size_t> positions;
  for (Export& rule : rules) {
    const auto [at, is_new] = positions.try_emplace(rule.name, exports.size());
    if (is_new) exports.emplace_back();
    exports[at->second].push_back(std::move(rule));
  }
  return exports;
}

std::vector<Export> combine_rules(std::vector<Export> rules, std::shared_ptr<ClientNames>& names) {
  HostGroups groups;
  for (const Export& rule : rules) {
    groups.insert(rule.clients.groups.begin(), rule.clients.groups.end());
  }
  const std::shared_ptr<ClientNames> previous = std::exchange(names, nullptr);
  if (!groups.empty()) {
    names = previous ? previous->successor(std::move(groups))
                     : std::make_shared<ClientNames>(std::move(groups));
  }
  std::vector<Export> exports;
  for (std::vector<Export>& of_one_name : rules_by_name(std::move(rules))) {
    exports.push_back(combine(std::move(of_one_name), names));
  }
  return exports;
}

}  // namespace nfs::access
