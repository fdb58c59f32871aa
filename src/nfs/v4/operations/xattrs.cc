// Extended attributes (RFC 8276).

#include "nfs/numbers.h"
#include "nfs/v4/operations/handlers.h"
#include "nfs/v4/operations/navigation.h"

namespace nfs::v4 {
namespace {

// The cookie, the number of names, and whether they are the last.
constexpr size_t kXattrListFrameBytes = 4 * kWordBytes;

// A cookie is the number of names that the client has had.
Status encode_xattr_names(rpc::XdrWriter& out, std::span<const std::string> names, uint64_t cookie,
                          size_t max_bytes) {
  if (cookie > names.size()) return Status::kBadCookie;
  size_t end = cookie;
  size_t bytes = kXattrListFrameBytes;
  for (; end < names.size(); ++end) {
    const size_t name_bytes = kWordBytes + rpc::padded(names[end].size());
    if (bytes + name_bytes > max_bytes) break;
    bytes += name_bytes;
  }
  if (bytes > max_bytes || (end == cookie && end < names.size())) return Status::kTooSmall;

  out.u64(end);
  out.u32(static_cast<uint32_t>(end - cookie));
  for (const std::string& name : names.subspan(cookie, end - cookie)) out.string(name);
  out.boolean(end == names.size());
  return Status::kOk;
}

}  // namespace

Handled handle_get_xattr(Compound& compound) {
  const std::string_view name = decode_name(compound.in);
  if (!compound.in.ok()) co_return Status::kBadXdr;
  const auto value = co_await compound.files.get_xattr(compound.current.file, name);
  if (value) compound.out.opaque(*value);
  co_return status_of(value);
}

Handled handle_set_xattr(Compound& compound) {
  rpc::XdrReader& in = compound.in;
  const auto mode =
      static_cast<fs::XattrMode>(in.u32_up_to(static_cast<uint32_t>(fs::XattrMode::kReplace)));
  const std::string_view name = decode_name(in);
  const rpc::Bytes value = in.opaque(rpc::kMaxMessageBytes);
  if (!in.ok()) co_return Status::kBadXdr;
  fs::Change change;
  const auto set =
      co_await compound.files.set_xattr(compound.current.file, name, value, mode, change);
  encode_change(compound.out, change);
  co_return status_of(set);
}

Handled handle_list_xattrs(Compound& compound) {
  const uint64_t cookie = compound.in.u64();
  const size_t max_bytes = std::min<size_t>(compound.in.u32(), compound.room_bytes());
  if (!compound.in.ok()) co_return Status::kBadXdr;
  if (!compound.current.file) co_return encode_xattr_names(compound.out, {}, cookie, max_bytes);
  const auto names = co_await compound.files.list_xattrs(compound.current.file);
  if (!names) co_return status_of(names.error());
  co_return encode_xattr_names(compound.out, *names, cookie, max_bytes);
}

Handled handle_remove_xattr(Compound& compound) {
  const std::string_view name = decode_name(compound.in);
  if (!compound.in.ok()) co_return Status::kBadXdr;
  fs::Change change;
  const auto removed = co_await compound.files.remove_xattr(compound.current.file, name, change);
  encode_change(compound.out, change);
  co_return status_of(removed);
}

}  // namespace nfs::v4
