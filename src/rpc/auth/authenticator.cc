#include "rpc/auth/authenticator.h"

namespace rpc {

io::Task<Status> Authenticator::unwrap(Envelope& /*call*/) { co_return Status::kSuccess; }

void Authenticator::begin_reply(Envelope& call, Status status, VersionRange supported) {
  encode_reply(call.reply, call.header.xid, status, supported);
}

io::Task<Status> Authenticator::wrap(Envelope& /*call*/, size_t /*results_position*/) {
  co_return Status::kSuccess;
}

}  // namespace rpc
