// Data that both ends can make from a seed, and that differs from call to call and word to word.
#pragma once

#include "rpc/wire/xdr.h"

namespace server::selftest {

void fill_pattern(std::span<std::byte> into, uint64_t seed);
size_t count_wrong_bytes(rpc::Bytes data, uint64_t seed);

}  // namespace server::selftest
