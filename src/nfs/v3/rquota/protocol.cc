#include "nfs/v3/rquota/protocol.h"

namespace nfs::v3::rquota {
namespace {

constexpr size_t kMaxQuotaPathBytes = 1024;
constexpr uint64_t kSmallestBlockBytes = 1 << 10;
constexpr uint64_t kLargestBlockBytes = 1 << 30;  // The field is signed.

uint32_t saturated(uint64_t count) {
  return static_cast<uint32_t>(std::min<uint64_t>(count, UINT32_MAX));
}

// Counts have 32 bits, so a large quota needs large blocks.
uint64_t block_bytes_for(const fs::QuotaUse& bytes) {
  const uint64_t most = std::max({bytes.used, bytes.soft_limit, bytes.hard_limit});
  uint64_t block_bytes = kSmallestBlockBytes;
  while (most / block_bytes >= UINT32_MAX && block_bytes < kLargestBlockBytes) block_bytes *= 2;
  return block_bytes;
}

// Rounded up, so that a small limit does not become none.
void encode_use(rpc::XdrWriter& out, const fs::QuotaUse& use, uint64_t unit) {
  for (const uint64_t amount : {use.hard_limit, use.soft_limit, use.used}) {
    out.u32(saturated(amount / unit + (amount % unit != 0 ? 1 : 0)));
  }
}

// 0 says that no time is running.
uint32_t time_left_of(const fs::QuotaUse& use) {
  if (!use.seconds_left) return 0;
  return static_cast<uint32_t>(*use.seconds_left == 0 ? -1 : *use.seconds_left);
}

}  // namespace

QuotaArguments decode_get(rpc::XdrReader& in, uint32_t version) {
  QuotaArguments arguments{in.string(kMaxQuotaPathBytes)};
  if (version == kExtendedVersion) {
    arguments.owner.kind =
        static_cast<fs::QuotaKind>(in.u32_up_to(static_cast<uint32_t>(fs::QuotaKind::kProject)));
  }
  arguments.owner.id = in.u32();
  return arguments;
}

void encode_quota(rpc::XdrWriter& out, const fs::Quota& quota) {
  const uint64_t block_bytes = block_bytes_for(quota.bytes);
  out.u32(saturated(block_bytes));
  out.boolean(true);  // Active: the kernel tells of no other.
  encode_use(out, quota.bytes, block_bytes);
  encode_use(out, quota.files, 1);
  out.u32(time_left_of(quota.bytes));
  out.u32(time_left_of(quota.files));
}

}  // namespace nfs::v3::rquota
