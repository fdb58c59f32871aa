// Fuzz targets for the parsers of outside input. Each takes any bytes, and aborts if the parser
// breaks a promise; the sanitizers catch the rest.
#pragma once

#include <string>
#include <vector>

#include "rpc/wire/xdr.h"

namespace fuzz {

struct Target {
  const char* name;
  // Whether the parser accepted the input.
  bool (*run)(rpc::Bytes input);
  // Well-formed inputs to start from.
  std::vector<std::string> (*seeds)();
};

std::span<const Target> targets();

}  // namespace fuzz
