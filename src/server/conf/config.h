// Everything that the conf file sets. docs/reference/configuration.md describes each key.
#pragma once

#include <rdmapool/settings.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "io/address.h"
#include "io/log.h"
#include "nfs/access/export_policy.h"
#include "nfs/proxy/settings.h"
#include "rpc/rdma/settings.h"

namespace server::conf {

inline constexpr uint32_t kAutomatic = 0;

enum class RdmaMode : uint8_t { kAuto, kRequired, kOff };
enum class AutoOrOff : uint8_t { kAuto, kOff };
// Which names the metrics may show.
enum class MetricsLabels : uint8_t { kOff, kExports, kClients, kAll };

struct Listen {
  bool everywhere = false;  // `*`, which leaves `addresses` empty.
  std::vector<io::Address> addresses{*io::Address::parse("127.0.0.1")};
  std::vector<std::string> spelling{"127.0.0.1"};  // With host names as they were written.

  bool is_loopback_only() const;
};

// Of NFS, for directory exports.
struct Versions {
  bool has_4() const { return v4_1 || v4_2; }
  std::string_view newest() const { return v4_2 ? "4.2" : v4_1 ? "4.1" : "3"; }

  bool v3 = true;
  bool v4_1 = true;
  bool v4_2 = true;
};

struct ServerSettings {
  Listen listen;
  RdmaMode rdma = RdmaMode::kAuto;
  uint16_t rdma_port = 20049;
  uint16_t tcp_port = nfs::proxy::kNfsPort;  // For these three, 0 lets the system choose.
  uint16_t mount_port = 20048;
  uint16_t nlm_port = 20047;
  AutoOrOff portmap = AutoOrOff::kAuto;
  uint32_t workers = kAutomatic;
  std::string state_dir;
  Versions versions;
  std::chrono::milliseconds lease = std::chrono::seconds(90);
  std::chrono::milliseconds grace = std::chrono::seconds(45);
  io::LogLevel log_level = io::LogLevel::kInfo;
  bool log_timestamps = true;
  std::string audit_log;  // Empty for none.
  std::optional<io::Address> metrics;
  MetricsLabels metrics_labels = MetricsLabels::kOff;
  AutoOrOff io_uring = AutoOrOff::kAuto;
  uint32_t max_connections = 16384;
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(20);
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(10);
  std::string exports_file;  // Empty for none.
  bool exports_file_manage_gids = false;
  std::string keytab = "/etc/krb5.keytab";
};

// One [upstream] section. Those of one name differ only in `proxy.policy`, which is one rule.
struct Upstream {
  // As it stands between the brackets.
  std::string title() const { return name.empty() ? "upstream" : "upstream " + name; }

  std::string name;                 // Empty for a bare [upstream].
  std::vector<io::Address> listen;  // None: all the addresses that others leave.
  nfs::proxy::Settings proxy;
};

struct Config {
  ServerSettings server;
  rdmapool::PoolSettings pool{.trim_delay = std::chrono::seconds(1)};
  rpc::rdma::Settings rdma;
  // The rules: one for each [export] section, and then those of the exports file.
  std::vector<nfs::access::Export> exports;
  std::vector<Upstream> upstreams;  // One for each section.

  // Such a server stores nothing, and has no locks of its own.
  bool is_only_proxy() const {
    return !upstreams.empty() && exports.empty() && server.exports_file.empty();
  }
  // The first section of each name, which stands for the upstream.
  std::vector<const Upstream*> distinct_upstreams() const;
  std::vector<nfs::access::Export> rules_of(const Upstream& upstream) const;

  // False if the conf alone rules RDMA out.
  bool wants_rdma() const {
    return server.rdma != RdmaMode::kOff && !server.listen.is_loopback_only();
  }
  // Whether any export's rule takes it.
  bool wants_kerberos() const;
};

std::string text_of(const nfs::proxy::Target& target);

// `running`, with what a reload may change taken from `wanted`. Both serve exports, or neither.
// A client's host name keeps its addresses if no name server answered for it.
Config merge_reloadable(Config running, const Config& wanted);

// Root's is under /var/lib, and another user's under XDG_STATE_HOME.
std::string default_state_dir();

}  // namespace server::conf
