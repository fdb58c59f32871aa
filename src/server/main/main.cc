#include "server/commands/commands.h"

int main(int argc, char** argv) {
  const auto parsed = server::cli::parse_arguments(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  return server::commands::run(std::get<server::cli::Arguments>(parsed));
}
