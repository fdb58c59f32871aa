#include "nfs/v3/handlers.h"
#include "nfs/v3/results.h"

namespace nfs::v3 {
namespace {

bool is_special(fs::FileType type) {
  return type != fs::FileType::kRegular && type != fs::FileType::kDirectory &&
         type != fs::FileType::kSymlink;
}

}  // namespace

Handled handle_lookup(const CallContext& context, const NameInDirectory& where) {
  std::optional<fs::Attributes> directory;
  const auto entry =
      co_await context.files.look_up(context.caller, where.directory, where.name, directory);
  encode_status(context.out, entry);
  if (entry) {
    context.out.opaque(entry->handle.bytes());
    encode_post_op(context.out, &entry->attributes);
  }
  encode_post_op(context.out, directory);
  co_return rpc::Status::kSuccess;
}

Handled handle_create(const CallContext& context, const CreateArguments& arguments) {
  fs::Change change;
  const auto entry = co_await context.files.create(context.caller, arguments.where.directory,
                                                   arguments.where.name, arguments.file, change);
  encode_status(context.out, entry);
  if (entry) {
    context.out.boolean(true);
    context.out.opaque(entry->handle.bytes());
    encode_post_op(context.out, &entry->attributes);
  }
  encode_change(context.out, change);
  co_return rpc::Status::kSuccess;
}

Handled handle_mknod(const CallContext& context, const CreateArguments& arguments) {
  if (is_special(arguments.file.type)) return handle_create(context, arguments);
  encode_status(context.out, Status::kBadType);
  encode_change(context.out, {});
  return answer(rpc::Status::kSuccess);
}

Handled handle_remove(const CallContext& context, const NameInDirectory& where) {
  fs::Change change;
  const auto removed =
      co_await context.files.remove(context.caller, where.directory, where.name, change);
  encode_status(context.out, removed);
  encode_change(context.out, change);
  co_return rpc::Status::kSuccess;
}

Handled handle_rmdir(const CallContext& context, const NameInDirectory& where) {
  fs::Change change;
  const auto removed =
      co_await context.files.remove_directory(context.caller, where.directory, where.name, change);
  encode_status(context.out, removed);
  encode_change(context.out, change);
  co_return rpc::Status::kSuccess;
}

Handled handle_rename(const CallContext& context, const RenameArguments& arguments) {
  const NameInDirectory& from = arguments.from;
  const NameInDirectory& to = arguments.to;
  fs::Change from_change;
  fs::Change to_change;
  const auto renamed = co_await context.files.rename(context.caller, from.directory, from.name,
                                                     to.directory, to.name, from_change, to_change);
  encode_status(context.out, renamed);
  encode_change(context.out, from_change);
  encode_change(context.out, to_change);
  co_return rpc::Status::kSuccess;
}

Handled handle_link(const CallContext& context, const LinkArguments& arguments) {
  fs::Change change;
  const auto attributes = co_await context.files.link(
      context.caller, arguments.file, arguments.where.directory, arguments.where.name, change);
  encode_status_and_attributes(context.out, attributes);
  encode_change(context.out, change);
  co_return rpc::Status::kSuccess;
}

}  // namespace nfs::v3
