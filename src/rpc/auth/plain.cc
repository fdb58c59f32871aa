#include "rpc/auth/plain.h"

namespace rpc {

Authenticator* PlainAuthenticator::for_flavor(AuthFlavor flavor) {
  static PlainAuthenticator plain;
  return flavor == AuthFlavor::kNone || flavor == AuthFlavor::kSys ? &plain : nullptr;
}

Status PlainAuthenticator::verify(Envelope& call) {
  if (call.header.flavor == AuthFlavor::kSys) {
    const AuthSys& sys = call.header.sys;
    call.user = User{sys.uid, sys.gid, sys.groups()};
  }
  return Status::kSuccess;
}

}  // namespace rpc
