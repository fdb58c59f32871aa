// AUTH_NONE and AUTH_SYS, which take the client at its word and protect nothing.
#pragma once

#include "rpc/auth/authenticator.h"

namespace rpc {

// It has no state, so any thread may use it.
class PlainAuthenticator : public Authenticator {
 public:
  // Null for any other flavor.
  static Authenticator* for_flavor(AuthFlavor flavor);

  Status verify(Envelope& call) override;
};

}  // namespace rpc
