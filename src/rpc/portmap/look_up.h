// Asks a host's portmapper where a program listens.
#pragma once

#include "rpc/tcp/client.h"

namespace rpc::portmap {

inline constexpr uint16_t kPort = 111;

// The program's port, for the transport that `options` ask over. `portmapper` includes the port to
// ask at, usually kPort. ENOENT if the program is not registered; otherwise Client's errors. A
// portmapper that has the program only in another version gives that version's port.
io::Task<io::Result<uint16_t>> look_up(io::Address portmapper, uint32_t program, uint32_t version,
                                       const ClientOptions& options);

}  // namespace rpc::portmap
