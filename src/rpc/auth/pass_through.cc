#include "rpc/auth/pass_through.h"

namespace rpc {

Authenticator* PassThroughAuthenticator::for_flavor(AuthFlavor flavor) {
  static PassThroughAuthenticator pass_through;
  const bool is_known =
      flavor == AuthFlavor::kNone || flavor == AuthFlavor::kSys || flavor == AuthFlavor::kGss;
  return is_known ? &pass_through : nullptr;
}

void PassThroughAuthenticator::begin_reply(Envelope& call, Status status, VersionRange supported) {
  if (status != Status::kSuccess) PlainAuthenticator::begin_reply(call, status, supported);
}

bool has_bare_arguments(const CallHeader& header) {
  constexpr uint32_t kGssData = 0;
  constexpr uint32_t kGssServiceNone = 1;
  if (header.flavor != AuthFlavor::kGss) return true;
  XdrReader in(header.credential);
  in.u32();  // The version.
  const uint32_t control = in.u32();
  in.u32();  // The sequence number.
  return control == kGssData && in.u32() == kGssServiceNone;
}

}  // namespace rpc
