// Steps over the arguments of NFSv4 operations, which carry no length. Safe on any bytes.
#pragma once

#include <string_view>

#include "nfs/proxy/call_plan.h"

namespace nfs::proxy {

// False if it is not known where the arguments end. Clients send those last, or for pNFS.
bool skip_arguments(Operation4 operation, rpc::XdrReader& in);
// The same, but false unless the operation changes only what its client holds.
bool skip_harmless_operation(Operation4 operation, rpc::XdrReader& in);

struct OpenPurpose {
  uint32_t access = 0;
  bool creates = false;
};

// The first part of OPEN's arguments, and the rest (RFC 8881, 18.16.1). The name is empty for an
// OPEN by handle.
OpenPurpose read_open_purpose(rpc::XdrReader& in);
std::string_view read_open_name(rpc::XdrReader& in, const OpenPurpose& purpose);

struct Creation {
  enum Type : uint32_t { kDirectory = 2, kBlockDevice, kCharacterDevice, kSymlink };

  uint32_t type = 0;
  std::string_view name;
};

// CREATE's arguments.
Creation read_creation(rpc::XdrReader& in);

}  // namespace nfs::proxy
