// The fuzz target for NFSv4, whose operations decode their own arguments: a whole service, on a
// read-only export.
#pragma once

#include "tests/fuzz/targets.h"

namespace fuzz {

// The input is a count and that many operations, which run in a new client's session.
bool run_compound(rpc::Bytes input);
std::vector<std::string> compound_seeds();

}  // namespace fuzz
