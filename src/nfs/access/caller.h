// Who asks.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "io/address.h"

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

struct Caller {
  io::Address peer;
  io::Address local;  // The server's address that the peer connected to.
  // From a port below 1024, or over RDMA, where clients have no such ports.
  bool privileged_port = false;
  std::optional<Credentials> credentials;  // None: anonymous.
  const rpc::Call* call = nullptr;  // The one that it makes, if any. Clear it to keep a copy.

  // The pool memory that its call has by now.
  size_t held_bytes() const;
};

// Valid for as long as `call` is.
Caller caller_of(const rpc::Call& call);

}  // namespace nfs::access
