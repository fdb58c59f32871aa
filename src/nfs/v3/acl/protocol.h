// NFSACL's messages. No RFC defines them; this is what Linux and Solaris exchange.
//
// Decoding touches nothing but the reader, whose ok() then says whether the result may be used.
#pragma once

#include "nfs/fs/types.h"
#include "rpc/wire/xdr.h"

namespace nfs::v3::acl {

inline constexpr uint32_t kProgram = kAclProgram;
inline constexpr uint32_t kVersion = kAclVersion;
inline constexpr uint32_t kMaxEntries = 1024;

enum class Procedure : uint32_t { kNull, kGetacl, kSetacl = kSetAclProcedure };

// Bits that say which parts a message has, or asks for.
using Parts = uint32_t;
inline constexpr Parts kAccessEntries = 0x1;
inline constexpr Parts kAccessCount = 0x2;
inline constexpr Parts kDefaultEntries = 0x4;
inline constexpr Parts kDefaultCount = 0x8;
inline constexpr Parts kAllParts = 0xf;

struct GetaclArguments {
  fs::Handle file;
  Parts parts = 0;
};

// The lists are in the order and form that Linux stores.
struct SetaclArguments {
  fs::Handle file;
  Parts parts = 0;
  fs::Acl access;
  fs::Acl defaults;
};

GetaclArguments decode_getacl(rpc::XdrReader& in);
SetaclArguments decode_setacl(rpc::XdrReader& in);

// Whether the protocol can carry both lists.
bool fits(const fs::Acls& acls);
// What follows the attributes in GETACL's results, and the handle in SETACL's arguments.
void encode_acls(rpc::XdrWriter& out, const fs::Acls& acls, const fs::Attributes& file,
                 Parts parts);

}  // namespace nfs::v3::acl
