#include "nfs/v3/acl/program.h"

#include "nfs/v3/acl/protocol.h"
#include "nfs/v3/request.h"
#include "nfs/v3/results.h"

namespace nfs::acl {
namespace {

constexpr std::array<std::string_view, 3> kProcedureNames = {"NULL", "GETACL", "SETACL"};

v3::Handled handle_getacl(const v3::Request& request, const GetaclArguments& arguments) {
  auto acls = co_await request.files.get_acls(request.caller, arguments.file);
  if (acls && (arguments.parts > kAllParts || !fits(*acls))) acls = fs::Failure::kInvalid;
  v3::encode_status_and_attributes(request.out, acls);
  if (acls) encode_acls(request.out, *acls, arguments.parts);
  co_return rpc::Status::kSuccess;
}

v3::Handled handle_setacl(const v3::Request& request, const SetaclArguments& arguments) {
  const fs::Acl* access = (arguments.parts & kAccessEntries) != 0 ? &arguments.access : nullptr;
  const fs::Acl* defaults =
      (arguments.parts & kDefaultEntries) != 0 ? &arguments.defaults : nullptr;
  const auto attributes =
      co_await request.files.set_acls(request.caller, arguments.file, access, defaults);
  v3::encode_status_and_attributes(request.out, attributes);
  co_return rpc::Status::kSuccess;
}

class AclProgram final : public rpc::Program {
 public:
  explicit AclProgram(fs::FileSystem& files) : files_(files) {}

  rpc::ProgramInfo info() const override {
    return {kProgram, {kVersion, kVersion}, "nfsacl3", kProcedureNames};
  }

  v3::Handled handle(rpc::Call& call) override {
    switch (Procedure{call.header.procedure.number}) {
      case Procedure::kNull:
        return v3::answer(rpc::Status::kSuccess);
      case Procedure::kGetacl:
        return v3::serve<decode_getacl, handle_getacl>(files_, call);
      case Procedure::kSetacl:
        return v3::serve<decode_setacl, handle_setacl>(files_, call);
    }
    return v3::answer(rpc::Status::kProcedureUnavailable);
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

}  // namespace nfs::acl
