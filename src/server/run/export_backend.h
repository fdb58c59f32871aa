// Serving local directories, in each NFS version that the conf offers.
#pragma once

#include "server/run/backend.h"

namespace server::run {

io::Result<std::unique_ptr<Backend>> open_export_backend(const conf::Config& config,
                                                         io::BlockingPool& blocking);

}  // namespace server::run
