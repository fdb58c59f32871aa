// Who a call is from, for the state that it makes.
#pragma once

#include <optional>

#include "rpc/auth/authenticator.h"

namespace nfs::v4 {

// With neither part: AUTH_NONE.
struct Principal {
  static Principal of(const rpc::Envelope& call) {
    if (call.principal || !call.user) return {.kerberos = call.principal};
    return {.uid = call.user->uid};
  }

  bool operator==(const Principal&) const = default;
  // What was made without Kerberos is anybody's, since anybody can claim its maker's uid.
  bool may_use_state_of(const Principal& maker) const { return !maker.kerberos || maker == *this; }

  std::optional<uint32_t> uid;  // Only with AUTH_SYS.
  rpc::PrincipalId kerberos;
};

}  // namespace nfs::v4
