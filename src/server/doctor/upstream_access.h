// Asks an upstream whether it lets this machine into any export.
#pragma once

#include "rpc/tcp/client.h"

namespace server::doctor {

// Each is false only if the upstream has said no. An answer that cannot be judged counts as yes.
// They leave no mount or session behind.

io::Task<bool> may_use_version_3(io::Address nfs, io::Address mount, rpc::ClientOptions options);
io::Task<bool> may_use_version_4(io::Address nfs, rpc::ClientOptions options);

}  // namespace server::doctor
