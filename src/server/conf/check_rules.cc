// What is wrong with an export's rules, whether they come from sections or from an exports file.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "nfs/access/flavors.h"
#include "nfs/access/rule_set.h"
#include "server/conf/draft.h"
#include "server/conf/keys.h"

namespace server::conf {
namespace {

// Places in Config::exports.
using RulesOfExport = std::vector<size_t>;

bool is_remote(const nfs::access::Network& network) {
  sockaddr_in6 base{.sin6_family = AF_INET6};
  std::copy(network.base.begin(), network.base.end(), base.sin6_addr.s6_addr);
  const io::Address address(reinterpret_cast<const sockaddr*>(&base));
  return !address.is_wildcard() && !address.is_loopback();
}

// Gives the rule that states it, if any does.
std::optional<size_t> share_path(Draft& draft, const RulesOfExport& indexes) {
  std::vector<nfs::access::Export>& rules = draft.loaded.config.exports;
  const auto first = std::find_if(indexes.begin(), indexes.end(), [&](size_t index) {
    return draft.is_set(Draft::section_of_rule(index) + ".path");
  });
  if (first == indexes.end()) {
    draft.fail(
        draft.place_in_rule(indexes.front()),
        fmt::format("[export {}] has no path; add path = DIRECTORY", rules[indexes.front()].name));
    return std::nullopt;
  }
  const std::string path = rules[*first].path;
  const Place& stated = draft.place_in_rule(*first);
  for (const size_t index : indexes) {
    nfs::access::Export& rule = rules[index];
    if (!rule.path.empty() && !path.empty() && rule.path != path) {
      const bool in_one_file = !rule.is_from_exports_file && stated.line != Place::kAfterTheFile;
      draft.fail(
          draft.place_in_rule(index),
          fmt::format("[export {}] repeats {} with another path; rename one, or leave the "
                      "path out to give other clients other rules",
                      rule.name, in_one_file ? fmt::format("line {}", stated.line) : stated.text));
    }
    rule.path = path;
    if (rule.mountpoint == kOwnPath) rule.mountpoint = path;
  }
  return *first;
}

void check_mountpoints(Draft& draft, const RulesOfExport& indexes) {
  const nfs::access::Export* first = nullptr;
  for (const size_t index : indexes) {
    const nfs::access::Export& rule = draft.loaded.config.exports[index];
    if (rule.mountpoint.empty()) continue;
    if (first == nullptr) first = &rule;
    if (rule.mountpoint == first->mountpoint) continue;
    draft.fail(draft.place_in_rule(index, "mountpoint"),
               fmt::format("mountpoint: an export has one for all its clients, and {} makes it {}; "
                           "keep one",
                           first->origin, first->mountpoint));
  }
}

void check_sync(Draft& draft, const RulesOfExport& indexes) {
  for (const size_t index : indexes) {
    const nfs::access::Export& rule = draft.loaded.config.exports[index];
    if (rule.sync || nfs::access::widest_terms(rule).read_only || rule.refuse) continue;
    return draft.warn(draft.place_in_rule(index, "sync"),
                      fmt::format("{}: if this machine crashes or loses power, {} loses data that "
                                  "clients were told is safe, and they will not notice",
                                  rule.is_from_exports_file ? "async" : "sync = no", rule.name));
  }
}

void check_hidden_clients(Draft& draft, const RulesOfExport& indexes) {
  if (indexes.size() == 1) return;
  std::vector<nfs::access::Export> rules;
  for (const size_t index : indexes) rules.push_back(draft.loaded.config.exports[index]);
  const nfs::access::RuleSet set(std::move(rules));
  for (const auto& [entry, by] : set.hidden()) {
    draft.warn(draft.place_in_rule(indexes[entry.rule], "clients"),
               fmt::format("this rule of {} does not apply to {}, because {} at {} comes first; "
                           "change their order, or remove one",
                           set.rules().front().name, entry.written, by.written,
                           set.rules()[by.rule].origin));
  }
}

void check_directory(Draft& draft, const nfs::access::Export& one, const Place& place) {
  if (one.path.empty() || (draft.may_look_at && !draft.may_look_at(one.path))) return;
  const std::string& state_dir = draft.loaded.config.server.state_dir;
  if (one.holds(state_dir)) {
    draft.warn(place, fmt::format("path: it holds {}, so a client that acts as the server's user "
                                  "could read the key that signs file handles; set state_dir to a "
                                  "place outside it",
                                  state_dir));
  }
  struct stat status{};
  const int error = stat(one.path.c_str(), &status) != 0 ? errno
                    : S_ISDIR(status.st_mode)            ? 0
                                                         : ENOTDIR;
  if (error == 0) return;
  draft.warn(place, fmt::format("path: cannot export {} yet: {}; create the directory, or correct "
                                "the path",
                                one.path, io::describe_errno(error)));
}

std::optional<uint64_t> mount_of(const Draft& draft, const std::string& path) {
  struct statx status{};
  if (draft.may_look_at && !draft.may_look_at(path)) return std::nullopt;
  if (::statx(AT_FDCWD, path.c_str(), 0, STATX_MNT_ID, &status) != 0) return std::nullopt;
  return status.stx_mnt_id;
}

// The kernel's NFSv4 changes rules only at a mount point, so a move from it can give rights.
void check_inner_export(Draft& draft, const std::map<std::string, RulesOfExport>& exports,
                        const RulesOfExport& inner) {
  const std::vector<nfs::access::Export>& rules = draft.loaded.config.exports;
  const auto find_rule = [&](const RulesOfExport& indexes, bool read_only) {
    return std::ranges::find_if(indexes, [&](size_t index) {
      const nfs::access::Export& rule = rules[index];
      return rule.is_from_exports_file && rule.name == rule.path && !rule.refuse &&
             nfs::access::widest_terms(rule).read_only == read_only;
    });
  };
  const auto writable = find_rule(inner, false);
  if (writable == inner.end()) return;
  const std::string& path = rules[*writable].path;
  auto outer = exports.end();
  for (std::filesystem::path above = path; above != "/" && outer == exports.end();) {
    above = above.parent_path();
    outer = exports.find(above);
  }
  if (outer == exports.end() || find_rule(outer->second, true) == outer->second.end()) return;
  const std::optional<uint64_t> mount = mount_of(draft, path);
  if (!mount || mount != mount_of(draft, outer->first)) return;
  draft.warn(draft.place_in_rule(*writable),
             fmt::format("{} is writable here, but the kernel's server may have kept it read-only "
                         "for NFSv4, as a part of {}; write ro if clients must not change it",
                         path, outer->first));
}

}  // namespace

void check_clients(Draft& draft, const nfs::access::ClientList& clients, const Place& place) {
  for (const nfs::access::UnresolvedHost& host : clients.unresolved) {
    if (!draft.is_first_mention("host " + host.name)) continue;
    draft.warn(place,
               fmt::format("clients: cannot resolve '{}': {}; the server will try again, and "
                           "serves the other clients meanwhile",
                           host.name, host.may_exist ? "no name server answers" : "no such host"));
  }
  if (draft.loaded.config.server.listen.is_loopback_only() &&
      std::any_of(clients.networks.begin(), clients.networks.end(), is_remote) &&
      draft.is_first_mention("loopback")) {
    draft.warn(place,
               "clients: other machines cannot connect while listen is a loopback address; set "
               "listen in [server]");
  }
}

void check_rules(Draft& draft) {
  const std::vector<nfs::access::Export>& rules = draft.loaded.config.exports;
  std::map<std::string, RulesOfExport> exports;
  for (size_t index = 0; index < rules.size(); ++index) exports[rules[index].name].push_back(index);
  for (size_t index = 0; index < rules.size(); ++index) {
    check_clients(draft, rules[index].clients, draft.place_in_rule(index, "clients"));
    const RulesOfExport& indexes = exports[rules[index].name];
    if (index != indexes.front()) continue;
    const std::optional<size_t> with_path = share_path(draft, indexes);
    if (!with_path) continue;
    check_mountpoints(draft, indexes);
    check_sync(draft, indexes);
    check_hidden_clients(draft, indexes);
    check_inner_export(draft, exports, indexes);
    check_directory(draft, rules[*with_path], draft.place_in_rule(*with_path, "path"));
  }
}

}  // namespace server::conf
