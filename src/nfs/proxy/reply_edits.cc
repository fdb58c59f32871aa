#include "nfs/proxy/reply_edits.h"

namespace nfs::proxy {
namespace {

// MODIFY, EXTEND and DELETE, and XAWRITE of RFC 8276.
constexpr uint32_t kRightsToChange = 0x04 | 0x08 | 0x10 | 0x80;

void limit_word(rpc::XdrWriter& reply, rpc::XdrReader& in, uint32_t most) {
  const size_t position = in.position();
  if (in.u32() > most) reply.overwrite_u32(position, most);
}

void withhold_in_word(rpc::XdrWriter& reply, rpc::XdrReader& in) {
  const size_t position = in.position();
  const uint32_t rights = in.u32();
  if (in.ok()) reply.overwrite_u32(position, rights & ~kRightsToChange);
}

// Goes past the status and the attributes. False unless the call succeeded.
bool find_results3(rpc::XdrReader& in) {
  if (decode_status3(in) != NfsStatus::kOk) return false;
  if (in.boolean()) in.fixed(kAttributes3Bytes);
  return in.ok();
}

// Of those before maxread (RFC 8881, 5.6 and 5.7).
void skip_attribute(rpc::XdrReader& in, unsigned number) {
  enum : unsigned { kSupported = 0, kFileSystemId = 8, kAcl = 12, kHandle = 19, kLocations = 24 };
  constexpr uint32_t kOfTwoWords =
      1 << 3 | 1 << 4 | 1 << 20 | 1 << 21 | 1 << 22 | 1 << 23 | 1 << 27;
  const auto skip_strings = [&] {
    for (uint32_t left = in.u32(); left > 0 && in.ok(); --left) in.opaque(kAnyLength);
  };
  switch (number) {
    case kSupported:
      in.fixed(in.u32() * kWordBytes);
      break;
    case kFileSystemId:
      in.fixed(4 * kWordBytes);
      break;
    case kAcl:
      for (uint32_t left = in.u32(); left > 0 && in.ok(); --left) {
        in.fixed(3 * kWordBytes);
        in.opaque(kAnyLength);
      }
      break;
    case kHandle:
      in.opaque(kAnyLength);
      break;
    case kLocations:
      skip_strings();
      for (uint32_t left = in.u32(); left > 0 && in.ok(); --left) {
        skip_strings();
        skip_strings();
      }
      break;
    default:
      in.fixed(((kOfTwoWords >> number & 1) + 1) * kWordBytes);
  }
}

void limit_attributes(rpc::XdrWriter& reply, rpc::XdrReader& in) {
  const rpc::Bytes mask = in.fixed(in.u32() * kWordBytes);
  const uint32_t present = mask.empty() ? 0 : rpc::load_u32(mask.data());
  const size_t value_bytes = in.u32();
  const size_t end = in.position() + value_bytes;
  for (unsigned number = 0; (1U << number) < kMaxReadAttribute; ++number) {
    if ((present >> number & 1) != 0) skip_attribute(in, number);
  }
  for (const uint32_t attribute : {kMaxReadAttribute, kMaxWriteAttribute}) {
    const size_t position = in.position();
    if ((present & attribute) == 0 || in.u64() <= kMaxTransferBytes) continue;
    if (!in.ok() || in.position() > end) return;
    reply.overwrite_u32(position, 0);
    reply.overwrite_u32(position + kWordBytes, kMaxTransferBytes);
  }
}

// Calls `edit` with each result of a compound, and a reader that stands at it.
template <class Edit>
void for_each_result(const rpc::XdrWriter& reply, const Edit& edit) {
  ReplyScanner scanner(ReplyShape::kCompound);
  while (const auto result = scanner.next_result(reply.xdr())) {
    rpc::XdrReader in(rpc::Message{reply.xdr()}, result->position);
    edit(result->operation, in);
  }
}

}  // namespace

std::optional<CompoundReply> CompoundReply::of(const rpc::XdrWriter& reply) {
  rpc::XdrReader in(reply.xdr());
  if (rpc::decode_reply(in) != rpc::Status::kSuccess) return std::nullopt;
  CompoundReply head;
  head.status_position = in.position();
  head.status = NfsStatus{in.u32()};
  in.opaque(kAnyLength);
  head.count_position = in.position();
  head.count = in.u32();
  return in.ok() ? std::optional(head) : std::nullopt;
}

void CompoundReply::store(rpc::XdrWriter& reply) const {
  reply.overwrite_u32(status_position, static_cast<uint32_t>(status));
  reply.overwrite_u32(count_position, count);
}

std::optional<NfsStatus> decode_status3(rpc::XdrReader& in) {
  if (rpc::decode_reply(in) != rpc::Status::kSuccess) return std::nullopt;
  const NfsStatus status{in.u32()};
  return in.ok() ? std::optional(status) : std::nullopt;
}

void limit_transfer_sizes(rpc::XdrWriter& reply, ReplyShape shape) {
  if (shape != ReplyShape::kCompound) {
    constexpr int kSizeFields = 7;  // From rtmax to dtpref.
    rpc::XdrReader in(reply.xdr());
    if (!find_results3(in)) return;
    for (int field = 0; field < kSizeFields; ++field) limit_word(reply, in, kMaxTransferBytes);
    return;
  }
  for_each_result(reply, [&](Operation4 operation, rpc::XdrReader& in) {
    if (operation == Operation4::kGetAttributes) limit_attributes(reply, in);
    if (operation != Operation4::kCreateSession) return;
    in.fixed(kSessionIdBytes + 3 * kWordBytes);
    // The largest call, the largest reply, and the largest that is kept for a repeat.
    for (int field = 0; field < 3; ++field) limit_word(reply, in, rpc::kMaxMessageBytes);
  });
}

void withhold_write_access(rpc::XdrWriter& reply, ReplyShape shape) {
  if (shape != ReplyShape::kCompound) {
    rpc::XdrReader in(reply.xdr());
    if (find_results3(in)) withhold_in_word(reply, in);
    return;
  }
  for_each_result(reply, [&](Operation4 operation, rpc::XdrReader& in) {
    if (operation != Operation4::kAccess) return;
    in.u32();  // The rights that the upstream can judge.
    withhold_in_word(reply, in);
  });
}

}  // namespace nfs::proxy
