#include "nfs/v3/handlers.h"
#include "nfs/v3/results.h"

namespace nfs::v3 {
namespace {

// Status, attributes, count, end of file, and the data's length.
constexpr size_t kReadResultBytes = 5 * kWordBytes + kAttributesBytes;

size_t room_for_read_data(const Request& request) {
  const std::vector<size_t>& chunks = request.call.room.write_chunk_bytes;
  if (!chunks.empty() && chunks.front() > 0) return chunks.front();
  const size_t room = request.room_bytes();
  return (room - std::min(room, kReadResultBytes)) / kWordBytes * kWordBytes;
}

// Short reads are legal (RFC 1813, 3.3.6), but empty ones would have the client ask for ever: with
// no room at all, the transport is left to say so.
size_t bytes_to_read(const Request& request, uint32_t wanted) {
  const size_t room = std::max(room_for_read_data(request), size_t{1});
  return std::min({size_t{wanted}, size_t{fs::kMaxIoBytes}, room});
}

}  // namespace

Handled handle_readlink(const Request& request, const fs::Handle& link) {
  const std::span<std::byte> buffer = co_await request.call.allocate(fs::kMaxPathBytes);
  if (buffer.data() == nullptr) co_return rpc::Status::kDisconnect;

  const auto got = co_await request.files.read_link(request.caller, link, buffer);
  encode_status_and_attributes(request.out, got);
  if (got) request.out.bulk_opaque(buffer.first(got->bytes));
  co_return rpc::Status::kSuccess;
}

Handled handle_read(const Request& request, const RangeArguments& arguments) {
  const size_t bytes = bytes_to_read(request, arguments.bytes);
  std::span<std::byte> buffer;
  if (bytes > 0) {
    buffer = co_await request.call.allocate(bytes);
    if (buffer.data() == nullptr) co_return rpc::Status::kDisconnect;
    buffer = buffer.first(bytes);
  }

  const auto got =
      co_await request.files.read(request.caller, arguments.file, arguments.offset, buffer);
  encode_status_and_attributes(request.out, got);
  if (got) {
    request.out.u32(got->bytes);
    request.out.boolean(got->end_of_file);
    request.out.bulk_opaque(buffer.first(got->bytes));
  }
  co_return rpc::Status::kSuccess;
}

Handled handle_write(const Request& request, const WriteArguments& arguments) {
  fs::Change change;
  const auto written =
      co_await request.files.write(request.caller, arguments.file, arguments.offset, arguments.data,
                                   arguments.stability, change);
  encode_status(request.out, written);
  encode_change(request.out, change);
  if (written) {
    request.out.u32(written->bytes);
    request.out.u32(static_cast<uint32_t>(written->stability));
    request.out.u64(static_cast<uint64_t>(written->verifier));
  }
  co_return rpc::Status::kSuccess;
}

// Commits the whole file, which covers any range.
Handled handle_commit(const Request& request, const RangeArguments& arguments) {
  fs::Change change;
  const auto verifier = co_await request.files.commit(request.caller, arguments.file, change);
  encode_status(request.out, verifier);
  encode_change(request.out, change);
  if (verifier) request.out.u64(static_cast<uint64_t>(*verifier));
  co_return rpc::Status::kSuccess;
}

}  // namespace nfs::v3
