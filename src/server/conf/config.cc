#include "server/conf/config.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "nfs/access/flavors.h"
#include "server/conf/unresolved_hosts.h"

namespace server::conf {
namespace {

const char* absolute_path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && value[0] == '/' ? value : nullptr;
}

std::string state_home() {
  if (geteuid() == 0) return "/var/lib";
  if (const char* stated = absolute_path_in("XDG_STATE_HOME")) return stated;
  const char* home = absolute_path_in("HOME");
  if (home == nullptr) {
    const passwd* user = getpwuid(geteuid());
    home = user != nullptr ? user->pw_dir : "";
  }
  return std::string(home) + "/.local/state";
}

}  // namespace

bool Listen::is_loopback_only() const {
  return !everywhere && std::all_of(addresses.begin(), addresses.end(),
                                    [](const io::Address& one) { return one.is_loopback(); });
}

bool Config::wants_kerberos() const {
  return std::any_of(exports.begin(), exports.end(), nfs::access::takes_kerberos);
}

std::vector<const Upstream*> Config::distinct_upstreams() const {
  std::set<std::string_view> names;
  std::vector<const Upstream*> distinct;
  for (const Upstream& section : upstreams) {
    if (names.insert(section.name).second) distinct.push_back(&section);
  }
  return distinct;
}

std::vector<nfs::access::Export> Config::rules_of(const Upstream& upstream) const {
  std::vector<nfs::access::Export> rules;
  for (const Upstream& section : upstreams) {
    if (section.name == upstream.name) rules.push_back(section.proxy.policy);
  }
  return rules;
}

std::string text_of(const nfs::proxy::Target& target) {
  if (target.host.find(':') == std::string::npos)
    return fmt::format("{}:{}", target.host, target.port);
  return fmt::format("[{}]:{}", target.host, target.port);
}

Config merge_reloadable(Config running, const Config& wanted) {
  running.server.log_level = wanted.server.log_level;
  running.server.log_timestamps = wanted.server.log_timestamps;
  running.server.audit_log = wanted.server.audit_log;
  running.server.metrics_labels = wanted.server.metrics_labels;
  running.server.drain_timeout = wanted.server.drain_timeout;
  running.pool.max_size = wanted.pool.max_size;
  running.pool.max_unused = wanted.pool.max_unused;
  running.pool.preallocate = wanted.pool.preallocate;
  running.pool.trim_delay = wanted.pool.trim_delay;
  running.pool.thread_cache = wanted.pool.thread_cache;
  running.server.exports_file = wanted.server.exports_file;
  running.server.exports_file_manage_gids = wanted.server.exports_file_manage_gids;
  running.server.keytab = wanted.server.keytab;
  const HostAddresses known = resolved_hosts(running);
  running.exports = wanted.exports;
  running.upstreams = wanted.upstreams;
  keep_unanswered_hosts(running, known);
  return running;
}

std::string default_state_dir() { return state_home() + "/nfs-rdma-proxy"; }

}  // namespace server::conf
