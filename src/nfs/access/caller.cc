#include "nfs/access/caller.h"

#include "rpc/dispatch/call.h"
#include "rpc/dispatch/endpoint.h"

namespace nfs::access {

size_t Caller::held_bytes() const {
  if (call == nullptr) return 0;
  const rpc::Memory& memory = call->connection().endpoint().memory();
  return memory.footprint(call->argument_memory().size()) +
         memory.footprint(call->reply_memory().size());
}

Caller caller_of(const rpc::Call& call, Exemption exemption) {
  const rpc::Connection& connection = call.connection();
  Caller caller{.peer = connection.peer(),
                .local = connection.local(),
                .privileged_port = connection.transport() == rpc::Transport::kRdma ||
                                   connection.peer().port() < IPPORT_RESERVED ||
                                   call.security != rpc::Security::kSys,
                .call = &call,
                .security = call.security,
                .exemption = exemption};
  if (const auto& user = call.user)
    caller.credentials = Credentials{user->uid, user->gid, user->groups};
  return caller;
}

}  // namespace nfs::access
