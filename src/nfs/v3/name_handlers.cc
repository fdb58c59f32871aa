#include "nfs/v3/handlers.h"
#include "nfs/v3/results.h"

namespace nfs::v3 {
namespace {

bool is_special(fs::FileType type) {
  return type != fs::FileType::kRegular && type != fs::FileType::kDirectory &&
         type != fs::FileType::kSymlink;
}

}  // namespace

Handled handle_lookup(const Request& request, const NameInDirectory& where) {
  std::optional<fs::Attributes> directory;
  const auto entry =
      co_await request.files.look_up(request.caller, where.directory, where.name, directory);
  encode_status(request.out, entry);
  if (entry) {
    request.out.opaque(entry->handle.bytes());
    encode_post_op(request.out, &entry->attributes);
  }
  encode_post_op(request.out, directory);
  co_return rpc::Status::kSuccess;
}

Handled handle_create(const Request& request, const CreateArguments& arguments) {
  fs::Change change;
  const auto entry = co_await request.files.create(request.caller, arguments.where.directory,
                                                   arguments.where.name, arguments.file, change);
  encode_status(request.out, entry);
  if (entry) {
    request.out.boolean(true);
    request.out.opaque(entry->handle.bytes());
    encode_post_op(request.out, &entry->attributes);
  }
  encode_change(request.out, change);
  co_return rpc::Status::kSuccess;
}

Handled handle_mknod(const Request& request, const CreateArguments& arguments) {
  if (is_special(arguments.file.type)) return handle_create(request, arguments);
  encode_status(request.out, Status::kBadType);
  encode_change(request.out, {});
  return answer(rpc::Status::kSuccess);
}

Handled handle_remove(const Request& request, const NameInDirectory& where) {
  fs::Change change;
  const auto removed =
      co_await request.files.remove(request.caller, where.directory, where.name, change);
  encode_status(request.out, removed);
  encode_change(request.out, change);
  co_return rpc::Status::kSuccess;
}

Handled handle_rmdir(const Request& request, const NameInDirectory& where) {
  fs::Change change;
  const auto removed =
      co_await request.files.remove_directory(request.caller, where.directory, where.name, change);
  encode_status(request.out, removed);
  encode_change(request.out, change);
  co_return rpc::Status::kSuccess;
}

Handled handle_rename(const Request& request, const RenameArguments& arguments) {
  const NameInDirectory& from = arguments.from;
  const NameInDirectory& to = arguments.to;
  fs::Change from_change;
  fs::Change to_change;
  const auto renamed = co_await request.files.rename(request.caller, from.directory, from.name,
                                                     to.directory, to.name, from_change, to_change);
  encode_status(request.out, renamed);
  encode_change(request.out, from_change);
  encode_change(request.out, to_change);
  co_return rpc::Status::kSuccess;
}

Handled handle_link(const Request& request, const LinkArguments& arguments) {
  fs::Change change;
  const auto attributes = co_await request.files.link(
      request.caller, arguments.file, arguments.where.directory, arguments.where.name, change);
  encode_status_and_attributes(request.out, attributes);
  encode_change(request.out, change);
  co_return rpc::Status::kSuccess;
}

}  // namespace nfs::v3
