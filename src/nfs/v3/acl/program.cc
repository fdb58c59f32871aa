#include "nfs/v3/acl/program.h"

#include "nfs/v3/acl/protocol.h"
#include "nfs/v3/program.h"
#include "nfs/v3/results.h"

namespace nfs::v3::acl {
namespace {

Handled handle_getacl(const CallContext& context, const GetaclArguments& arguments) {
  const auto file = co_await context.resolve(arguments.file);
  if (!file) co_return refuse(context.out, file.error(), FailureBody::kPostOp);
  auto info = co_await context.files.get_attributes(*file, fs::kWithAcls);
  if (info && (arguments.parts > kAllParts || !fits(*info->acls))) info = fs::Failure::kInvalid;
  encode_status_and_attributes(context.out, info);
  if (info) encode_acls(context.out, *info->acls, info->attributes, arguments.parts);
  co_return rpc::Status::kSuccess;
}

Handled handle_setacl(const CallContext& context, const SetaclArguments& arguments) {
  const auto file = co_await context.resolve_to_change(arguments.file);
  if (!file) co_return refuse(context.out, file.error(), FailureBody::kPostOp);
  const fs::Acl* access = (arguments.parts & kAccessEntries) != 0 ? &arguments.access : nullptr;
  const fs::Acl* defaults =
      (arguments.parts & kDefaultEntries) != 0 ? &arguments.defaults : nullptr;
  const auto attributes = co_await context.files.set_acls(*file, access, defaults);
  encode_status_and_attributes(context.out, attributes);
  co_return rpc::Status::kSuccess;
}

class AclProgram final : public rpc::Program {
 public:
  explicit AclProgram(fs::FileSystem& files) : files_(files) {}

  rpc::ProgramInfo info() const override {
    return {kProgram, {kVersion, kVersion}, kAclName, kAclProcedureNames};
  }

  bool reports_error(const rpc::Call& /*call*/, rpc::Bytes results) const override {
    return rpc::starts_with_error(results);
  }

  Handled handle(rpc::Call& call) override {
    switch (Procedure{call.header.procedure.number}) {
      case Procedure::kNull:
        return answer(rpc::Status::kSuccess);
      case Procedure::kGetacl:
        return serve<decode_getacl, handle_getacl>(files_, call);
      case Procedure::kSetacl:
        return serve<decode_setacl, handle_setacl>(files_, call);
    }
    return answer(rpc::Status::kProcedureUnavailable);
  }

  bool needs_reply_cache(const rpc::Call& call) const override {
    return Procedure{call.header.procedure.number} == Procedure::kSetacl;
  }

 private:
  fs::FileSystem& files_;
};

}  // namespace

std::unique_ptr<rpc::Program> make_program(fs::FileSystem& files) {
  return std::make_unique<AclProgram>(files);
}

}  // namespace nfs::v3::acl
