// Short names for long ones, the same in every run.
#pragma once

#include <sodium.h>

#include <array>
#include <string_view>

#include "rpc/wire/xdr.h"

namespace nfs::v4 {

// BLAKE2b with 128 bits, as two big-endian halves. Stored records and handles depend on it.
inline std::array<uint64_t, 2> digest_of(std::string_view text) {
  std::array<std::byte, 16> digest;
  crypto_generichash(reinterpret_cast<unsigned char*>(digest.data()), digest.size(),
                     reinterpret_cast<const unsigned char*>(text.data()), text.size(), nullptr, 0);
  rpc::XdrReader in(digest);
  return {in.u64(), in.u64()};
}

}  // namespace nfs::v4
