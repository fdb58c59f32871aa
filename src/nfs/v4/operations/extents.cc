// What NFSv4.2 does to ranges of a file without moving their data over the network (RFC 7862).

#include "nfs/v4/operations/data_access.h"
#include "nfs/v4/operations/handlers.h"

namespace nfs::v4 {
namespace {

enum class Duplicate : bool { kByCopying, kByCloning };

Handled change_space(Compound& compound, fs::Space how) {
  const Stateid stateid = compound.decode_stateid(compound.current);
  const fs::Extent extent{compound.in.u64(), compound.in.u64()};
  const auto data =
      co_await access_data(compound, compound.current, stateid, fs::DataAccess::kWrite);
  if (!data) co_return data.error();
  const auto changed =
      co_await compound.files.change_space(compound.current.file, data->open(), extent, how);
  co_return status_of(changed);
}

// A copy is always answered at once, and is short if it would be long. The client asks for the
// rest.
void encode_copied(rpc::XdrWriter& out, const fs::Copied& copied) {
  out.u32(0);  // No stateid of a copy that goes on.
  out.u64(copied.bytes);
  out.u32(static_cast<uint32_t>(fs::Stability::kUnstable));
  out.u64(static_cast<uint64_t>(copied.verifier));
  out.boolean(true);  // Consecutive,
  out.boolean(true);  // and synchronous.
}

// From the saved file to the current one.
Handled duplicate(Compound& compound, Duplicate how) {
  rpc::XdrReader& in = compound.in;
  const Stateid from_stateid = compound.decode_stateid(compound.saved);
  const Stateid to_stateid = compound.decode_stateid(compound.current);
  const uint64_t from_offset = in.u64();
  const uint64_t to_offset = in.u64();
  const uint64_t bytes = in.u64();
  if (how == Duplicate::kByCopying) {
    in.boolean();
    in.boolean();
    const bool is_from_another_server = in.u32() > 0;
    if (is_from_another_server) co_return Status::kNotSupported;
  }

  const auto from =
      co_await access_data(compound, compound.saved, from_stateid, fs::DataAccess::kRead);
  if (!from) co_return from.error();
  const auto to =
      co_await access_data(compound, compound.current, to_stateid, fs::DataAccess::kWrite);
  if (!to) co_return to.error();
  const fs::Transfer transfer{compound.saved.file, from->open(), from_offset, compound.current.file,
                              to->open(),          to_offset,    bytes};
  if (how == Duplicate::kByCloning) {
    const auto cloned = co_await compound.files.clone(transfer);
    co_return status_of(cloned);
  }
  const auto copied = co_await compound.files.copy(transfer);
  if (copied) encode_copied(compound.out, *copied);
  co_return status_of(copied);
}

}  // namespace

Handled handle_allocate(Compound& compound) { return change_space(compound, fs::Space::kAllocate); }

Handled handle_deallocate(Compound& compound) {
  return change_space(compound, fs::Space::kDeallocate);
}

Handled handle_seek(Compound& compound) {
  const Stateid stateid = compound.decode_stateid(compound.current);
  const uint64_t offset = compound.in.u64();
  const uint32_t what = compound.in.u32();
  if (what > 1) co_return Status::kUnionNotSupported;
  const auto data =
      co_await access_data(compound, compound.current, stateid, fs::DataAccess::kRead);
  if (!data) co_return data.error();

  const fs::Content content = what == 0 ? fs::Content::kData : fs::Content::kHole;
  const auto found =
      co_await compound.files.seek(compound.current.file, data->open(), offset, content);
  if (!found) co_return status_of(found.error());
  compound.out.boolean(found->end_of_file);
  compound.out.u64(found->offset);
  co_return Status::kOk;
}

Handled handle_copy(Compound& compound) { return duplicate(compound, Duplicate::kByCopying); }

Handled handle_clone(Compound& compound) { return duplicate(compound, Duplicate::kByCloning); }

}  // namespace nfs::v4
