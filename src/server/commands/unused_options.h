// Options that a command takes, and that would have no effect. Each message says what to do.
#pragma once

#include "server/cli/arguments.h"
#include "server/conf/load.h"

namespace server::commands {

struct Unused {
  std::vector<std::string> errors;  // The command would seem to have changed a setting.
  std::vector<std::string> warnings;
};

// For a command that only asks the running server, and so uses --config, --set and DIR only to find
// it. None if the server is not found, or is too old to say how it was started. Blocks.
Unused unused_by_server(const cli::Arguments& arguments, const conf::Config& config);

std::vector<std::string> unused_by_selftest(const conf::Source& source);

}  // namespace server::commands
