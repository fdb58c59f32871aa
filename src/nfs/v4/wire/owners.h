// Users and groups on the wire, alone and in access control lists. With AUTH_SYS they are decimal
// numbers (RFC 8881, 5.9).
#pragma once

#include "nfs/v4/acl_mapping.h"
#include "nfs/v4/wire/status.h"
#include "rpc/wire/xdr.h"

namespace nfs::v4 {

void encode_owner(rpc::XdrWriter& out, uint32_t id);
Result<uint32_t> decode_owner(rpc::XdrReader& in);

void encode_aces(rpc::XdrWriter& out, std::span<const Ace> aces);
Result<std::vector<Ace>> decode_aces(rpc::XdrReader& in);

}  // namespace nfs::v4
