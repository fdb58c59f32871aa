// Users and groups on the wire, alone and in access control lists. They are decimal numbers
// where `names` is null, as it is with AUTH_SYS (RFC 8881, 5.9).
#pragma once

#include "nfs/v4/acl_mapping.h"
#include "nfs/v4/wire/owner_names.h"
#include "nfs/v4/wire/status.h"
#include "rpc/wire/xdr.h"

namespace nfs::v4 {

void encode_owner(rpc::XdrWriter& out, OwnerKind kind, uint32_t id, OwnerNames* names);
Result<uint32_t> decode_owner(rpc::XdrReader& in, OwnerKind kind, OwnerNames* names);

void encode_aces(rpc::XdrWriter& out, std::span<const Ace> aces, OwnerNames* names);
Result<std::vector<Ace>> decode_aces(rpc::XdrReader& in, OwnerNames* names);

}  // namespace nfs::v4
