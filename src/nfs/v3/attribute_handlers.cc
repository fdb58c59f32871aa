#include "nfs/v3/handlers.h"
#include "nfs/v3/results.h"

namespace nfs::v3 {
namespace {

constexpr uint32_t kIoMultipleBytes = 4096;

// FSINFO's properties.
constexpr uint32_t kHasHardLinks = 0x01;
constexpr uint32_t kHasSymlinks = 0x02;
constexpr uint32_t kIsHomogeneous = 0x08;
constexpr uint32_t kCanSetTime = 0x10;

void encode_transfer_sizes(rpc::XdrWriter& out) {
  out.u32(kMaxTransferBytes);  // Largest.
  out.u32(kMaxTransferBytes);  // Preferred.
  out.u32(kIoMultipleBytes);
}

}  // namespace

Handled handle_getattr(const CallContext& context, const fs::Handle& handle) {
  const auto file = co_await context.resolve(handle);
  if (!file) co_return refuse(context.out, file.error(), FailureBody::kNothing);
  const auto info = co_await context.files.get_attributes(*file, fs::kBasicAttributes);
  encode_status(context.out, info);
  if (info) encode_attributes(context.out, info->attributes);
  co_return rpc::Status::kSuccess;
}

Handled handle_setattr(const CallContext& context, const SetattrArguments& arguments) {
  const auto file = co_await context.resolve_to_change(arguments.file);
  if (!file) co_return refuse(context.out, file.error(), FailureBody::kChange);
  fs::Change change;
  const auto set =
      co_await context.files.set_attributes(*file, arguments.attributes, arguments.guard, change);
  encode_status(context.out, set);
  encode_change(context.out, change);
  co_return rpc::Status::kSuccess;
}

Handled handle_access(const CallContext& context, const AccessArguments& arguments) {
  const auto file = co_await context.resolve(arguments.file);
  if (!file) co_return refuse(context.out, file.error(), FailureBody::kPostOp);
  const auto granted = co_await context.files.access(*file, arguments.wanted);
  encode_status_and_attributes(context.out, granted);
  if (granted) context.out.u32(granted->rights);
  co_return rpc::Status::kSuccess;
}

Handled handle_fsstat(const CallContext& context, const fs::Handle& handle) {
  const auto file = co_await context.resolve(handle);
  if (!file) co_return refuse(context.out, file.error(), FailureBody::kPostOp);
  const auto info = co_await context.files.get_attributes(*file, fs::kWithUsage);
  rpc::XdrWriter& out = context.out;
  encode_status_and_attributes(out, info);
  if (info) {
    out.u64(info->usage->total_bytes);
    out.u64(info->usage->free_bytes);
    out.u64(info->usage->available_bytes);
    out.u64(info->usage->total_files);
    out.u64(info->usage->free_files);
    out.u64(info->usage->available_files);
    out.u32(0);  // Seconds for which these will not change.
  }
  co_return rpc::Status::kSuccess;
}

Handled handle_fsinfo(const CallContext& context, const fs::Handle& handle) {
  const auto file = co_await context.resolve(handle);
  if (!file) co_return refuse(context.out, file.error(), FailureBody::kPostOp);
  const auto info = co_await context.files.get_attributes(*file, fs::kWithLimits);
  rpc::XdrWriter& out = context.out;
  encode_status_and_attributes(out, info);
  if (info) {
    encode_transfer_sizes(out);  // READ.
    encode_transfer_sizes(out);  // WRITE.
    out.u32(kMaxListingBytes);
    out.u64(info->limits->max_file_bytes);
    out.u32(0);  // Times are kept to 0 s and 1 ns.
    out.u32(1);
    out.u32(kHasHardLinks | kHasSymlinks | kIsHomogeneous | kCanSetTime);
  }
  co_return rpc::Status::kSuccess;
}

Handled handle_pathconf(const CallContext& context, const fs::Handle& handle) {
  const auto file = co_await context.resolve(handle);
  if (!file) co_return refuse(context.out, file.error(), FailureBody::kPostOp);
  const auto info = co_await context.files.get_attributes(*file, fs::kWithLimits);
  rpc::XdrWriter& out = context.out;
  encode_status_and_attributes(out, info);
  if (info) {
    out.u32(info->limits->max_links);
    out.u32(info->limits->max_name_bytes);
    out.boolean(true);   // Long names are refused, not cut short.
    out.boolean(true);   // Only root gives files away.
    out.boolean(false);  // Case is not ignored,
    out.boolean(true);   // and is preserved.
  }
  co_return rpc::Status::kSuccess;
}

}  // namespace nfs::v3
