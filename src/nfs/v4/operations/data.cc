// The operations that carry file data, which stays in pool buffers.

#include "nfs/numbers.h"
#include "nfs/v4/operations/data_access.h"
#include "nfs/v4/operations/handlers.h"

namespace nfs::v4 {

Handled handle_read(Compound& compound) {
  const Stateid stateid = compound.decode_stateid(compound.current);
  const uint64_t offset = compound.in.u64();
  const size_t wanted = compound.in.u32();
  const auto data =
      co_await access_data(compound, compound.current, stateid, fs::DataAccess::kRead);
  if (!data) co_return data.error();

  rpc::XdrWriter& out = compound.out;
  const size_t end_position = out.size();
  out.boolean(false);
  // A short read is legal, but an empty one would have the client ask for ever.
  const size_t room = std::max<size_t>(compound.room_for_data(), 1);
  const size_t bytes = std::min({wanted, size_t{kMaxTransferBytes}, room});
  std::span<std::byte> into;
  if (bytes > 0) {
    const bool reserved = co_await compound.call.reserve(bytes);
    if (!reserved) co_return Status::kDelay;
    into = compound.call.reply_memory().bytes().first(bytes);
  }

  const auto got = co_await compound.files.read(compound.current.file, data->open(), offset, into);
  if (!got) co_return status_of(got.error());
  out.overwrite_u32(end_position, got->end_of_file ? 1 : 0);
  compound.add_data(rpc::part_of(compound.call.reply_memory(), 0, got->bytes));
  co_return Status::kOk;
}

Handled handle_write(Compound& compound) {
  rpc::XdrReader& in = compound.in;
  const Stateid stateid = compound.decode_stateid(compound.current);
  const uint64_t offset = in.u64();
  const auto stability =
      static_cast<fs::Stability>(in.u32_up_to(static_cast<uint32_t>(fs::Stability::kFileSync)));
  const rpc::Bytes bytes = in.opaque(rpc::kMaxMessageBytes);
  const auto data =
      co_await access_data(compound, compound.current, stateid, fs::DataAccess::kWrite);
  if (!data) co_return data.error();

  fs::Change change;
  const auto written = co_await compound.files.write(compound.current.file, data->open(), offset,
                                                     bytes, stability, change);
  if (!written) co_return status_of(written.error());
  compound.out.u32(written->bytes);
  compound.out.u32(static_cast<uint32_t>(written->stability));
  compound.out.u64(static_cast<uint64_t>(written->verifier));
  co_return Status::kOk;
}

// Commits the whole file, which covers any range. It names no stateid, so any open will do.
Handled handle_commit(Compound& compound) {
  compound.in.u64();
  compound.in.u32();
  if (!compound.in.ok()) co_return Status::kBadXdr;
  const Location& file = compound.current;
  Result<DataAccessor> data = Status::kBadStateid;
  if (auto held =
          compound.client->lock()->holdings.any_open_of(file.handle, fs::DataAccess::kWrite)) {
    data = DataAccessor(std::move(held));
  }
  if (!data) data = co_await access_data(compound, file, kAnonymousStateid, fs::DataAccess::kWrite);
  if (!data) co_return data.error();

  fs::Change change;
  const auto verifier = co_await compound.files.commit(file.file, data->open(), change);
  if (verifier) compound.out.u64(static_cast<uint64_t>(*verifier));
  co_return status_of(verifier);
}

Handled handle_read_link(Compound& compound) {
  const bool reserved = co_await compound.call.reserve(fs::kMaxPathBytes);
  if (!reserved) co_return Status::kDelay;
  const rdmapool::Slice& buffer = compound.call.reply_memory();
  const std::span<std::byte> into = buffer.bytes();
  const auto got = co_await compound.files.read_link(compound.current.file, into);
  if (!got) co_return status_of(got.error());
  if (got->bytes > compound.room_for_data()) co_return Status::kReplyTooBig;
  compound.add_data(rpc::part_of(buffer, 0, got->bytes));
  co_return Status::kOk;
}

}  // namespace nfs::v4
