#include "nfs/access/admission.h"

namespace nfs::access {

std::optional<Refusal> refusal_of(const Caller& caller, const ClientList& clients, bool secure) {
  if (!clients.allows(caller.peer, caller.local)) return Refusal::kNotInClients;
  if (secure && !caller.privileged_port) return Refusal::kUnprivilegedPort;
  return std::nullopt;
}

const char* describe(Refusal refusal) {
  return refusal == Refusal::kNotInClients ? "it is not in clients"
                                           : "its port is not below 1024, and secure is set";
}

}  // namespace nfs::access
