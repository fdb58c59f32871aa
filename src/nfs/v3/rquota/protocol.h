// The messages of the remote quota protocol: Sun's version 1, and Linux's version 2, which adds
// groups.
#pragma once

#include <string_view>

#include "nfs/fs/types.h"
#include "rpc/wire/xdr.h"

namespace nfs::v3::rquota {

inline constexpr uint32_t kProgram = kQuotaProgram;
inline constexpr uint32_t kFirstVersion = 1;
inline constexpr uint32_t kExtendedVersion = 2;

enum class Procedure : uint32_t { kNull, kGet, kGetActive, kSet, kSetActive };
enum class QuotaStatus : uint32_t { kOk = 1, kNoQuota = 2, kNotPermitted = 3 };

struct QuotaArguments {
  std::string_view path;  // A view of the message.
  fs::QuotaOwner owner;
};

QuotaArguments decode_get(rpc::XdrReader& in, uint32_t version);
// What follows QuotaStatus::kOk.
void encode_quota(rpc::XdrWriter& out, const fs::Quota& quota);

}  // namespace nfs::v3::rquota
