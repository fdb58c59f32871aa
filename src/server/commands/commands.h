#pragma once

#include "server/cli/arguments.h"

namespace server::commands {

// Gives the exit status.
int run(const cli::Arguments& arguments);

}  // namespace server::commands
