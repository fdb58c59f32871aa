// Whether a caller gets in: to an export, or through the proxy to an upstream.
#pragma once

#include <optional>

#include "nfs/access/caller.h"
#include "nfs/access/export_policy.h"

namespace nfs::access {

enum class Refusal : uint8_t {
  kNotInClients,
  kUnprivilegedPort,
  kByRule,
  kNameUnknown,  // For now: it depends on the caller's name, which is being looked up.
};

// None if the caller is admitted. `clients` and `secure` are the conf keys of those names.
std::optional<Refusal> refusal_of(const Caller& caller, const ClientList& clients, bool secure);

// The rule that admits the caller: its place in `exported.rules`, or 0 if that is null. Never
// blocks.
io::Result<size_t, Refusal> rule_for(const Caller& caller, const Export& exported);

// Whether rule_for() gives kNameUnknown.
bool awaits_name(const Caller& caller, const Export& exported);

// For the log: "it is not in clients".
const char* describe(Refusal refusal);

}  // namespace nfs::access
