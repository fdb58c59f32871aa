#include "nfs/proxy/read_cache/read_messages.h"

namespace nfs::proxy {
namespace {

// change and size, and time_metadata.
constexpr std::array<uint32_t, 2> kVersionMask = {1 << 3 | 1 << 4, 1 << (52 - 32)};
constexpr size_t kSizePosition3 = 20;
constexpr size_t kModifiedPosition3 = 68;

bool takes(rpc::XdrReader& in, Operation4 operation) {
  return in.u32() == static_cast<uint32_t>(operation);
}

// The one item of a reply, if the reader put the data in the pool. `in` stands at its length.
std::optional<rdmapool::Slice> data_at(rpc::XdrReader& in, const rpc::XdrWriter& reply) {
  const size_t bytes = in.u32();
  const std::span<const rpc::Bulk> items = reply.message().bulk;
  if (!in.ok() || items.size() != 1 || items[0].position != in.position() ||
      items[0].bytes != bytes) {
    return std::nullopt;
  }
  return items[0].slices.empty() ? rdmapool::Slice() : items[0].slices[0];
}

std::optional<FileVersion> decode_version4(rpc::XdrReader& in) {
  if (!takes(in, Operation4::kGetAttributes) || in.u32() != 0) return std::nullopt;
  rpc::XdrReader mask(in.fixed(in.u32() * kWordBytes));
  for (const uint32_t word : kVersionMask) {
    if (mask.u32() != word) return std::nullopt;
  }
  rpc::XdrReader values(in.opaque(kAnyLength));
  FileVersion version;
  version.change = values.u64();
  version.size_bytes = values.u64();
  version.changed_seconds = static_cast<int64_t>(values.u64());
  version.changed_nanoseconds = values.u32();
  return values.ok() ? std::optional(version) : std::nullopt;
}

}  // namespace

FileVersion version_in(rpc::Bytes attributes) {
  FileVersion version;
  version.size_bytes = rpc::XdrReader(attributes.subspan(kSizePosition3)).u64();
  rpc::XdrReader times(attributes.subspan(kModifiedPosition3));
  version.change = times.u64();
  version.changed_seconds = times.u32();
  version.changed_nanoseconds = times.u32();
  return version;
}

std::optional<ReadCall> ReadCall::of(const rpc::Procedure& procedure, rpc::Bytes arguments) {
  const bool is_compound = procedure == rpc::Procedure{kNfsProgram, 4, kCompoundProcedure};
  const bool is_read3 =
      procedure == rpc::Procedure{kNfsProgram, 3, static_cast<uint32_t>(Procedure3::kRead)};
  if ((!is_compound && !is_read3) || arguments.size() > kMaxArgumentBytes) return std::nullopt;

  ReadCall call;
  rpc::XdrReader in(arguments);
  if (is_compound) {
    in.opaque(kAnyLength);
    const bool has_session = in.u32() > 0;
    call.operation_count_position_ = in.position();
    call.operation_count_ = in.u32();
    if (call.operation_count_ != (has_session ? 3 : 2)) return std::nullopt;
    if (has_session) {
      if (!takes(in, Operation4::kSequence)) return std::nullopt;
      in.fixed(kSequenceArgumentBytes - kWordBytes);
      const bool must_be_kept = in.u32() != 0;
      if (must_be_kept) return std::nullopt;
    }
    if (!takes(in, Operation4::kPutHandle)) return std::nullopt;
  }
  call.request_.file = CachedName(procedure.version, in.opaque(kMaxHandleBytes));
  if (is_compound) {
    if (!takes(in, Operation4::kRead)) return std::nullopt;
    in.fixed(kStateIdBytes);
  }
  call.request_.offset = in.u64();
  call.request_.bytes = std::min(in.u32(), kMaxTransferBytes);
  if (!in.ok() || in.remaining() > 0 || call.request_.bytes == 0) return std::nullopt;
  std::copy(arguments.begin(), arguments.end(), call.arguments_.begin());
  call.argument_bytes_ = arguments.size();
  return call;
}

rpc::Bytes ReadCall::ask_for(uint32_t bytes) {
  size_t size = argument_bytes_;
  rpc::store_u32(&arguments_[size - kWordBytes], bytes);
  if (operation_count_ > 0) {
    rpc::store_u32(&arguments_[operation_count_position_], operation_count_ + 1);
    const std::array<uint32_t, kAddedWords> added = {
        static_cast<uint32_t>(Operation4::kGetAttributes), kVersionMask.size(), kVersionMask[0],
        kVersionMask[1]};
    for (const uint32_t word : added)
      rpc::store_u32(&arguments_[std::exchange(size, size + kWordBytes)], word);
  }
  return {arguments_.data(), size};
}

bool ReadCall::was_too_large(const rpc::XdrWriter& reply) const {
  const auto head = operation_count_ > 0 ? CompoundReply::of(reply) : std::nullopt;
  return head && head->count <= 1 &&
         (head->status == NfsStatus::kRequestTooBig || head->status == NfsStatus::kReplyTooBig ||
          head->status == NfsStatus::kTooManyOperations);
}

std::optional<ReadReply> ReadCall::restore(rpc::XdrWriter& reply) const {
  if (operation_count_ > 0) return restore_compound(reply);
  rpc::XdrReader in(reply.xdr());
  if (decode_status3(in) != NfsStatus::kOk) return std::nullopt;
  ReadReply read;
  if (in.boolean()) read.attributes3 = in.fixed(kAttributes3Bytes);
  if (!read.attributes3.empty()) read.version = version_in(read.attributes3);
  read.results_position = in.position();
  in.fixed(2 * kWordBytes);
  std::optional<rdmapool::Slice> data = data_at(in, reply);
  if (!data) return std::nullopt;
  read.data = std::move(*data);
  return read;
}

std::optional<ReadReply> ReadCall::restore_compound(rpc::XdrWriter& reply) const {
  std::optional<CompoundReply> head = CompoundReply::of(reply);
  if (!head) return std::nullopt;
  ReplyScanner scanner(ReplyShape::kCompound);
  auto result = scanner.next_result(reply.xdr());
  while (result && result->operation != Operation4::kRead)
    result = scanner.next_result(reply.xdr());
  if (!result) return std::nullopt;

  rpc::XdrReader in(rpc::Message{reply.xdr()}, result->position + kWordBytes);
  std::optional<rdmapool::Slice> data = data_at(in, reply);
  if (!data) return std::nullopt;
  const size_t end_of_read = in.position();
  ReadReply read{.version = decode_version4(in),
                 .data = std::move(*data),
                 .results_position = result->position};
  reply.truncate(end_of_read);
  head->status = NfsStatus::kOk;
  head->count = operation_count_;
  head->store(reply);
  return read;
}

void ReadCall::put_data(rpc::XdrWriter& reply, size_t results_position, const FileVersion& version,
                        std::span<const rdmapool::Slice> data) const {
  size_t bytes = 0;
  for (const rdmapool::Slice& slice : data) bytes += slice.size();
  reply.truncate(results_position);
  if (operation_count_ == 0) reply.u32(static_cast<uint32_t>(bytes));
  reply.boolean(request_.offset + bytes == version.size_bytes);
  reply.bulk_opaque(data);
}

}  // namespace nfs::proxy
