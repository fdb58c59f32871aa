// The [upstream] section of the conf file.
#pragma once

#include <string>
#include <vector>

#include "io/time.h"
#include "nfs/access/export_policy.h"

namespace nfs::proxy {

inline constexpr uint16_t kNfsPort = 2049;

struct Target {
  std::string host;  // A name or a numeric address, without brackets.
  uint16_t port = kNfsPort;

  bool operator==(const Target&) const = default;
};

// What the proxy enforces itself, since the upstream sees only the proxy's address. There is no
// read_only and no manage_gids: a forwarder cannot enforce them, so a conf file must refuse them.
struct Policy {
  access::ClientList clients;
  access::IdentityMap identities;
  bool secure = false;  // TCP clients must call from a port below 1024.
};

// These have no conf keys.
struct Timeouts {
  io::Duration connect = std::chrono::seconds(5);  // For each address.
  io::Duration longest_retry_pause = std::chrono::seconds(1);
  // An upstream connection that leaves a call unanswered for this long is given up.
  io::Duration reply = std::chrono::minutes(3);
  // How long replies are awaited for the reply cache, once their client's connection has closed.
  io::Duration drain = std::chrono::minutes(2);
};

struct Settings {
  std::vector<Target> addresses;  // Ways to reach one and the same server, tried in turn.
  uint16_t mount_port = 0;        // 0 asks the upstream's portmapper.
  uint16_t portmap_port = 111;    // No conf key.
  bool reserved_port = true;
  Policy policy;
  Timeouts timeouts;
};

}  // namespace nfs::proxy
