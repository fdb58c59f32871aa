// Sets a context up from a client's ticket, with MIT's GSSAPI library.
#pragma once

#include <string>
#include <vector>

#include "rpc/gss/context_table.h"

namespace rpc::gss {

inline constexpr std::string_view kServiceName = "nfs";

struct Acceptance {
  std::shared_ptr<Context> context;  // Null if the token is refused.
  uint32_t major_status = 0;
  uint32_t minor_status = 0;
  std::vector<std::byte> token;  // For the client, also after a refusal.
  std::string problem;           // For the log. It has no part of a key or a token.
};

// The refusal of a token that is plainly not Kerberos's first. None if it may be. Never blocks.
std::optional<Acceptance> refuse_at_sight(Control control, Bytes token);

// With any nfs/HOST key in `keytab`, which it reads each time. It blocks.
Acceptance accept_token(const std::string& keytab, Bytes token);

// Whether it can be read, and has such a key. It blocks.
io::Result<void> check_keytab(const std::string& keytab);

}  // namespace rpc::gss
