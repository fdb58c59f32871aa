// Attributes that a client sets.
#pragma once

#include "nfs/v4/wire/attributes.h"
#include "nfs/v4/wire/owners.h"

namespace nfs::v4 {

struct NewAttributes {
  Bitmap given;
  fs::NewAttributes values;
  uint32_t umask = 0;  // For a new file whose directory has no default ACL (RFC 8275).
  std::vector<Ace> aces;
};

// Reads a whole fattr4, also when it refuses what is in it.
Result<NewAttributes> decode_new_attributes(rpc::XdrReader& in, const Dialect& dialect);

}  // namespace nfs::v4
