// The server as a whole: it starts the parts, reloads them, and stops them in order.
#pragma once

#include "io/result.h"
#include "server/conf/load.h"

namespace server::run {

// Serves until SIGTERM or SIGINT. `config` came from `source`, which SIGHUP reads again.
// Threads: the process's main thread, which must have no loop.
io::Result<void> serve(const conf::Source& source, const conf::Config& config);

}  // namespace server::run
