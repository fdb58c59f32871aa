#include <cstdlib>

#include "server/commands/commands.h"

int main(int argc, char** argv) {
  // Without this, libibverbs does not free the objects of a card that has been removed. It must be
  // set before there are threads.
  setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
  const auto parsed = server::cli::parse_arguments(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  return server::commands::run(std::get<server::cli::Arguments>(parsed));
}
