// For calls that are forwarded: the server behind checks them, and signs and wraps their replies.
#pragma once

#include "rpc/auth/plain.h"

namespace rpc {

// The handler writes the whole reply, header included. An RPCSEC_GSS call has no user here.
class PassThroughAuthenticator final : public PlainAuthenticator {
 public:
  // Null for a flavor that could name a user in a way that a forwarder cannot see, as AUTH_SHORT.
  static Authenticator* for_flavor(AuthFlavor flavor);

  void begin_reply(Envelope& call, Status status, VersionRange supported) override;
};

// Whether a forwarder can read the arguments and results. Under RPCSEC_GSS, only data calls with no
// integrity or privacy have them bare (RFC 2203, section 5).
bool has_bare_arguments(const CallHeader& header);

}  // namespace rpc
