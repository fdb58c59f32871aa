#include "nfs/v3/handlers.h"
#include "nfs/v3/results.h"

namespace nfs::v3 {
namespace {

// Status, attributes, count, end of file, and the data's length.
constexpr size_t kReadResultBytes = 5 * kWordBytes + kAttributes3Bytes;

size_t room_for_read_data(const CallContext& context) {
  const std::vector<size_t>& chunks = context.call.room.write_chunk_bytes;
  if (!chunks.empty() && chunks.front() > 0) return chunks.front();
  const size_t room = context.room_bytes();
  return (room - std::min(room, kReadResultBytes)) / kWordBytes * kWordBytes;
}

// Short reads are legal (RFC 1813, 3.3.6), but empty ones would have the client ask for ever: with
// no room at all, the transport is left to say so.
size_t bytes_to_read(const CallContext& context, uint32_t wanted) {
  const size_t room = std::max(room_for_read_data(context), size_t{1});
  return std::min({size_t{wanted}, size_t{kMaxTransferBytes}, room});
}

// NFSv3 has no OPEN, so each call opens the file for itself, and denies nothing to others.
io::Task<fs::Result<fs::OpenFile>> open_for_call(const CallContext& context,
                                                 const fs::FileRef& file, fs::DataAccess access) {
  return context.files.open(file, access, fs::DataAccess::kNone, fs::OpenFor::kData);
}

}  // namespace

Handled handle_readlink(const CallContext& context, const fs::Handle& handle) {
  const bool reserved = co_await context.call.reserve(fs::kMaxPathBytes);
  if (!reserved) co_return rpc::Status::kDisconnect;
  const rdmapool::Slice& buffer = context.call.reply_memory();

  const auto link = co_await context.resolve(handle);
  if (!link) co_return refuse(context.out, link.error(), FailureBody::kPostOp);
  const std::span<std::byte> into = buffer.bytes();
  const auto got = co_await context.files.read_link(*link, into);
  encode_status_and_attributes(context.out, got);
  if (got) context.out.bulk_opaque(rpc::part_of(buffer, 0, got->bytes));
  co_return rpc::Status::kSuccess;
}

Handled handle_read(const CallContext& context, const RangeArguments& arguments) {
  const size_t bytes = bytes_to_read(context, arguments.bytes);
  if (bytes > 0) {
    const bool reserved = co_await context.call.reserve(bytes);
    if (!reserved) co_return rpc::Status::kDisconnect;
  }
  const rdmapool::Slice& buffer = context.call.reply_memory();

  const auto file = co_await context.resolve(arguments.file);
  if (!file) co_return refuse(context.out, file.error(), FailureBody::kPostOp);
  const auto open = co_await open_for_call(context, *file, fs::DataAccess::kRead);
  if (!open) co_return refuse(context.out, open.error(), FailureBody::kPostOp);
  const std::span<std::byte> into = buffer.bytes();
  const auto got = co_await context.files.read(*file, *open, arguments.offset, into);
  encode_status_and_attributes(context.out, got);
  if (got) {
    context.out.u32(got->bytes);
    context.out.boolean(got->end_of_file);
    context.out.bulk_opaque(rpc::part_of(buffer, 0, got->bytes));
  }
  co_return rpc::Status::kSuccess;
}

Handled handle_write(const CallContext& context, const WriteArguments& arguments) {
  const auto file = co_await context.resolve_to_change(arguments.file);
  if (!file) co_return refuse(context.out, file.error(), FailureBody::kChange);
  const auto open = co_await open_for_call(context, *file, fs::DataAccess::kWrite);
  if (!open) co_return refuse(context.out, open.error(), FailureBody::kChange);
  fs::Change change;
  const auto written = co_await context.files.write(*file, *open, arguments.offset, arguments.data,
                                                    arguments.stability, change);
  encode_status(context.out, written);
  encode_change(context.out, change);
  if (written) {
    context.out.u32(written->bytes);
    context.out.u32(static_cast<uint32_t>(written->stability));
    context.out.u64(static_cast<uint64_t>(written->verifier));
  }
  co_return rpc::Status::kSuccess;
}

// Commits the whole file, which covers any range.
Handled handle_commit(const CallContext& context, const RangeArguments& arguments) {
  const auto file = co_await context.resolve_to_change(arguments.file);
  if (!file) co_return refuse(context.out, file.error(), FailureBody::kChange);
  const auto open = co_await open_for_call(context, *file, fs::DataAccess::kWrite);
  if (!open) co_return refuse(context.out, open.error(), FailureBody::kChange);
  fs::Change change;
  const auto verifier = co_await context.files.commit(*file, *open, change);
  encode_status(context.out, verifier);
  encode_change(context.out, change);
  if (verifier) context.out.u64(static_cast<uint64_t>(*verifier));
  co_return rpc::Status::kSuccess;
}

}  // namespace nfs::v3
