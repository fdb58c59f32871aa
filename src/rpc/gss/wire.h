// The credential and the bodies of RPCSEC_GSS version 1 (RFC 2203, section 5).
#pragma once

#include <array>

#include "io/result.h"
#include "rpc/auth/security.h"
#include "rpc/wire/header.h"

namespace rpc::gss {

inline constexpr uint32_t kVersion = 1;
inline constexpr uint32_t kMaxSequence = 0x80000000;
// Tickets from Active Directory list the user's groups, and stay under this.
inline constexpr size_t kMaxTokenBytes = 64 << 10;

enum class Control : uint32_t { kData, kInit, kContinueInit, kDestroy };

using ContextHandle = std::array<std::byte, 16>;

struct Credential {
  bool creates_context() const {
    return control == Control::kInit || control == Control::kContinueInit;
  }

  Control control = Control::kData;
  // These three mean nothing in a call that creates a context.
  uint32_t sequence = 0;
  Security security = Security::kKrb5;
  Bytes handle;
};

// An error is the status to answer with.
io::Result<Credential, Status> decode_credential(const CallHeader& header);

// rpc_gss_init_res.
struct Creation {
  Bytes handle;
  uint32_t major_status = 0;
  uint32_t minor_status = 0;
  uint32_t window = 0;
  Bytes token;
};
void encode_creation(XdrWriter& out, const Creation& creation);

}  // namespace rpc::gss
