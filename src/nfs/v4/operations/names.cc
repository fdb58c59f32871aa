// Adding, moving and removing a directory's entries. OPEN makes regular files.

#include "nfs/v4/operations/handlers.h"
#include "nfs/v4/operations/navigation.h"
#include "nfs/v4/operations/setting.h"

namespace nfs::v4 {

Handled handle_create(Compound& compound) {
  rpc::XdrReader& in = compound.in;
  const std::optional<fs::FileType> type = file_type_of(in.u32());
  fs::NewFile file{.type = type.value_or(fs::FileType::kRegular)};
  if (type == fs::FileType::kSymlink) file.link_target = in.string(rpc::kMaxMessageBytes);
  if (type == fs::FileType::kBlockDevice || type == fs::FileType::kCharacterDevice) {
    file.device = {in.u32(), in.u32()};
  }
  const std::string_view name = decode_name(in);
  const auto wanted = decode_new_attributes(in, compound.dialect());
  if (!wanted) co_return wanted.error();
  if (file.type == fs::FileType::kRegular) co_return Status::kBadType;
  if (const Status status = check_name(name); status != Status::kOk) co_return status;
  if (const Status status = check_acl(*wanted, file.type); status != Status::kOk) co_return status;

  file.attributes = wanted->values;
  file.umask = wanted->umask;
  fs::Change change;
  const auto created = co_await compound.files.create(compound.current.file, name, file, change);
  if (!created) co_return status_of(created.error());
  const Status status = co_await compound.move_to(compound.current, created->entry.handle);
  if (status != Status::kOk) co_return status;
  const Bitmap set = co_await set_first_acl(compound, *wanted, file.type);
  encode_change(compound.out, change);
  set.encode(compound.out);
  co_return Status::kOk;
}

Handled handle_link(Compound& compound) {
  const std::string_view name = decode_name(compound.in);
  if (const Status status = check_name(name); status != Status::kOk) co_return status;
  fs::Change change;
  const auto linked =
      co_await compound.files.link(compound.saved.file, compound.current.file, name, change);
  encode_change(compound.out, change);
  co_return status_of(linked);
}

Handled handle_remove(Compound& compound) {
  const std::string_view name = decode_name(compound.in);
  if (const Status status = check_name(name); status != Status::kOk) co_return status;
  fs::Change change;
  auto removed = co_await compound.files.remove(compound.current.file, name, change);
  if (!removed && removed.error() == fs::Failure::kIsDirectory) {
    change = {};
    removed = co_await compound.files.remove_directory(compound.current.file, name, change);
  }
  encode_change(compound.out, change);
  co_return status_of(removed);
}

Handled handle_rename(Compound& compound) {
  const std::string_view from = decode_name(compound.in);
  const std::string_view to = decode_name(compound.in);
  if (const Status status = check_name(from); status != Status::kOk) co_return status;
  if (const Status status = check_name(to); status != Status::kOk) co_return status;
  fs::Change from_change;
  fs::Change to_change;
  const auto renamed = co_await compound.files.rename(
      compound.saved.file, from, compound.current.file, to, from_change, to_change);
  encode_change(compound.out, from_change);
  encode_change(compound.out, to_change);
  co_return status_of(renamed);
}

}  // namespace nfs::v4
