// An [upstream] section of the conf file.
#pragma once

#include <optional>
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

// What the proxy enforces itself, since the upstream sees only the proxy's address: one rule, or
// what access::combine_rules() made of several. Of a rule it reads only `clients`, `identities`,
// `secure`, `read_only` and `refuse`, so a conf file must refuse the others.
using Policy = access::Export;

struct CacheSettings {
  size_t size_bytes = 0;  // 0: there is none.
  // How long an NFSv3 answer is given again without asking, to clients that may only read.
  io::Duration trust{};
};

// These have no conf keys.
struct Timeouts {
  io::Duration connect = std::chrono::seconds(5);  // For each address.
  io::Duration longest_retry_pause = std::chrono::seconds(1);
  // An upstream connection that leaves a call unanswered for this long is given up.
  io::Duration reply = std::chrono::minutes(3);
  // How long replies are awaited for the reply cache, once their client's connection has closed.
  io::Duration drain = std::chrono::minutes(2);
  // Meanwhile, an NFSv3 call that has been unanswered for this long is sent once more.
  io::Duration resend = std::chrono::seconds(30);
  // Nothing else would end the wait of a datagram, whose sender soon sends another.
  io::Duration datagram = std::chrono::seconds(10);
  // The cache keeps a new file's data once its version has been seen to last this long.
  io::Duration settle = std::chrono::seconds(3);
};

struct Settings {
  // Whether a proxy with these settings can take on the other's without a new start.
  bool connects_like(const Settings& other) const {
    return addresses == other.addresses && mount_port == other.mount_port &&
           reserved_port == other.reserved_port && source_address == other.source_address;
  }

  std::string section = "upstream";  // For the log.
  std::vector<Target> addresses;     // Ways to reach one and the same server, tried in turn.
  uint16_t mount_port = 0;           // 0 asks the upstream's portmapper.
  uint16_t portmap_port = 111;       // No conf key.
  bool reserved_port = true;
  std::optional<io::Address> source_address;  // None: the kernel chooses.
  Policy policy;
  CacheSettings cache;
  Timeouts timeouts;
};

}  // namespace nfs::proxy
