// Whether a caller gets in: to an export, or through the proxy to an upstream.
#pragma once

#include <optional>

#include "nfs/access/caller.h"
#include "nfs/access/export_policy.h"

namespace nfs::access {

enum class Refusal : uint8_t { kNotInClients, kUnprivilegedPort };

// None if the caller is admitted. `clients` and `secure` are the conf keys of those names.
std::optional<Refusal> refusal_of(const Caller& caller, const ClientList& clients, bool secure);

// For the log: "it is not in clients".
const char* describe(Refusal refusal);

}  // namespace nfs::access
