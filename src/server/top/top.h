// `nfs-rdma-proxy top`.
#pragma once

#include "server/cli/arguments.h"
#include "server/conf/config.h"

namespace server::top {

// Takes the whole screen of a terminal. With --json or --count, or in a pipe, it prints one sample
// after another.
io::Result<void> run(const cli::Arguments& arguments, const conf::Config& config);

}  // namespace server::top
