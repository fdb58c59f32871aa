// Whether the server's privileges let it keep each caller to the rights that are meant for it.
#pragma once

#include <optional>
#include <string>

#include "io/result.h"
#include "nfs/local/identity/identity.h"

namespace nfs::local {

// Two kinds of process are fit to serve. One acts as each caller. The other is an ordinary user,
// whose own rights are all that it can lend.
struct Privileges {
  static Privileges of(const ServerIdentity& server);

  // The error names what is missing or too much, and the remedy.
  io::Result<void> check() const;
  // For the log: what a server that is fit still cannot do.
  std::optional<std::string> notice() const;

  uint32_t uid = 0;
  uint32_t capabilities = 0;  // The effective ones, of the first 32.
  bool can_switch = false;
  bool is_machines_root = false;  // Whatever a user namespace calls it.
  bool is_only_user = false;      // Its user namespace has no other, as after `unshare -r`.
};

}  // namespace nfs::local
