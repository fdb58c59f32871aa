#include "nfs/v3/handlers.h"
#include "nfs/v3/results.h"

namespace nfs::v3 {
namespace {

bool is_special(fs::FileType type) {
  return type != fs::FileType::kRegular && type != fs::FileType::kDirectory &&
         type != fs::FileType::kSymlink;
}

// A caller that was admitted for one handle and not for the other has named two exports.
fs::Failure as_second(fs::Failure failure) {
  return failure == fs::Failure::kAccessDenied ? fs::Failure::kCrossDevice : failure;
}

}  // namespace

Handled handle_lookup(const CallContext& context, const NameInDirectory& where) {
  const auto directory = co_await context.resolve(where.directory);
  if (!directory) co_return refuse(context.out, directory.error(), FailureBody::kPostOp);
  std::optional<fs::Attributes> directory_attributes;
  const auto entry = co_await context.files.look_up(*directory, where.name, directory_attributes);
  encode_status(context.out, entry);
  if (entry) {
    context.out.opaque(entry->handle.bytes());
    encode_post_op(context.out, &entry->attributes);
  }
  encode_post_op(context.out, directory_attributes);
  co_return rpc::Status::kSuccess;
}

Handled handle_create(const CallContext& context, const CreateArguments& arguments) {
  const auto directory = co_await context.resolve_to_change(arguments.where.directory);
  if (!directory) co_return refuse(context.out, directory.error(), FailureBody::kChange);
  fs::Change change;
  const auto created =
      co_await context.files.create(*directory, arguments.where.name, arguments.file, change);
  encode_status(context.out, created);
  if (created) {
    context.out.boolean(true);
    context.out.opaque(created->entry.handle.bytes());
    encode_post_op(context.out, &created->entry.attributes);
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
  const auto directory = co_await context.resolve_to_change(where.directory);
  if (!directory) co_return refuse(context.out, directory.error(), FailureBody::kChange);
  fs::Change change;
  const auto removed = co_await context.files.remove(*directory, where.name, change);
  encode_status(context.out, removed);
  encode_change(context.out, change);
  co_return rpc::Status::kSuccess;
}

Handled handle_rmdir(const CallContext& context, const NameInDirectory& where) {
  const auto directory = co_await context.resolve_to_change(where.directory);
  if (!directory) co_return refuse(context.out, directory.error(), FailureBody::kChange);
  fs::Change change;
  const auto removed = co_await context.files.remove_directory(*directory, where.name, change);
  encode_status(context.out, removed);
  encode_change(context.out, change);
  co_return rpc::Status::kSuccess;
}

Handled handle_rename(const CallContext& context, const RenameArguments& arguments) {
  const auto from = co_await context.resolve_to_change(arguments.from.directory);
  if (!from) co_return refuse(context.out, from.error(), FailureBody::kTwoChanges);
  const auto to = co_await context.resolve(arguments.to.directory);
  if (!to) co_return refuse(context.out, as_second(to.error()), FailureBody::kTwoChanges);
  fs::Change from_change;
  fs::Change to_change;
  const auto renamed = co_await context.files.rename(*from, arguments.from.name, *to,
                                                     arguments.to.name, from_change, to_change);
  encode_status(context.out, renamed);
  encode_change(context.out, from_change);
  encode_change(context.out, to_change);
  co_return rpc::Status::kSuccess;
}

Handled handle_link(const CallContext& context, const LinkArguments& arguments) {
  const auto directory = co_await context.resolve_to_change(arguments.where.directory);
  if (!directory) co_return refuse(context.out, directory.error(), FailureBody::kPostOpAndChange);
  const auto file = co_await context.resolve(arguments.file);
  if (!file) co_return refuse(context.out, as_second(file.error()), FailureBody::kPostOpAndChange);
  fs::Change change;
  const auto attributes =
      co_await context.files.link(*file, *directory, arguments.where.name, change);
  encode_status_and_attributes(context.out, attributes);
  encode_change(context.out, change);
  co_return rpc::Status::kSuccess;
}

}  // namespace nfs::v3
