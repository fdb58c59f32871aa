// Who asks.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "io/address.h"
#include "rpc/auth/security.h"

namespace rpc {
class Call;
}

namespace nfs::access {

// As the client states them, before any squashing.
struct Credentials {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::span<const uint32_t> groups;
};

// Where a call may have a flavor that the export does not take. Clients mount and lock with
// AUTH_SYS, whatever their files' flavor (RFC 2623, 2.3.2).
enum class Exemption : uint8_t { kNone, kAtRoot, kAnywhere };

struct Caller {
  io::Address peer;
  io::Address local;  // The server's address that the peer connected to.
  // From a port below 1024, or over RDMA, where clients have no such ports, or under Kerberos,
  // which does not rest on them.
  bool privileged_port = false;
  std::optional<Credentials> credentials;  // None: anonymous.
  const rpc::Call* call = nullptr;  // The one that it makes, if any. Clear it to keep a copy.
  rpc::Security security = rpc::Security::kSys;
  Exemption exemption = Exemption::kNone;

  // The pool memory that its call has by now.
  size_t held_bytes() const;
};

// Valid for as long as `call` is.
Caller caller_of(const rpc::Call& call, Exemption exemption = Exemption::kNone);

}  // namespace nfs::access
