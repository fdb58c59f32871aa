// The rules of one export, each for its own clients, and which of them applies to a host.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "nfs/access/export_policy.h"
#include "nfs/access/name_service.h"

namespace nfs::access {

// An entry of a rule's `clients`.
struct Match {
  size_t rule = 0;
  ClientKind kind = ClientKind::kHost;
  std::string written;
};

// As in exports(5), the first ClientKind that matches wins, and within a kind the first rule.
// No question's cost grows with the number of entries. Thread-safe, since it never changes.
class RuleSet {
 public:
  explicit RuleSet(std::vector<Export> rules);

  const std::vector<Export>& rules() const { return rules_; }
  bool has_groups() const { return !groups_.empty(); }

  // Each gives null if nothing matches. The second is for a host that the first has no match for.
  const Match* match_address(const io::Address& peer, const io::Address& local) const;
  const Match* match_name(const NamedClient& client) const;

  // An entry that never applies, and the earlier one that takes all its clients.
  struct Hidden {
    Match entry;
    Match by;
  };
  const std::vector<Hidden>& hidden() const { return hidden_; }

 private:
  void add_network(const Network& network, size_t rule);
  void keep_first(const Match& first, Match entry);
  const Match* first_network_with(const Network& inner) const;

  std::vector<Export> rules_;
  std::map<io::Host, Match> hosts_;
  std::optional<Match> this_machine_;
  std::map<unsigned, std::map<io::Host, Match>> networks_;  // By prefix bits.
  std::map<std::string, Match, std::less<>> groups_;
  std::optional<Match> everybody_;
  std::vector<Hidden> hidden_;
};

// In the order of each name's first rule.
std::vector<std::vector<Export>> rules_by_name(std::vector<Export> rules);

// One Export for each name, which stands for all its rules: it has the clients that any lets in,
// and `crossmnt` and `mountpoint` if any has. `names` is that of the edition before, and is
// replaced by the one that the result uses, or by null.
std::vector<Export> combine_rules(std::vector<Export> rules, std::shared_ptr<ClientNames>& names);

}  // namespace nfs::access
