#include "nfs/v3/program.h"

#include "nfs/v3/handlers.h"
#include "nfs/v3/protocol.h"

namespace nfs::v3 {
namespace {

class NfsProgram final : public rpc::Program {
 public:
  explicit NfsProgram(fs::FileSystem& files) : files_(files) {}

  rpc::ProgramInfo info() const override {
    return {kProgram, {kVersion, kVersion}, kNfs3Name, kNfs3ProcedureNames};
  }

  Handled handle(rpc::Call& call) override {
    switch (Procedure{call.header.procedure.number}) {
      case Procedure::kNull:
        return answer(rpc::Status::kSuccess);
      case Procedure::kGetattr:
        return serve<decode_handle, handle_getattr>(files_, call);
      case Procedure::kSetattr:
        return serve<decode_setattr, handle_setattr>(files_, call);
      case Procedure::kLookup:
        return serve<decode_name_in_directory, handle_lookup>(files_, call);
      case Procedure::kAccess:
        return serve<decode_access, handle_access>(files_, call);
      case Procedure::kReadlink:
        return serve<decode_handle, handle_readlink>(files_, call);
      case Procedure::kRead:
        return serve<decode_range, handle_read>(files_, call);
      case Procedure::kWrite:
        return serve<decode_write, handle_write>(files_, call);
      case Procedure::kCreate:
        return serve<decode_create, handle_create>(files_, call);
      case Procedure::kMkdir:
        return serve<decode_mkdir, handle_create>(files_, call);
      case Procedure::kSymlink:
        return serve<decode_symlink, handle_create>(files_, call);
      case Procedure::kMknod:
        return serve<decode_mknod, handle_mknod>(files_, call);
      case Procedure::kRemove:
        return serve<decode_name_in_directory, handle_remove>(files_, call);
      case Procedure::kRmdir:
        return serve<decode_name_in_directory, handle_rmdir>(files_, call);
      case Procedure::kRename:
        return serve<decode_rename, handle_rename>(files_, call);
      case Procedure::kLink:
        return serve<decode_link, handle_link>(files_, call);
      case Procedure::kReaddir:
        return serve<decode_readdir, handle_list>(files_, call);
      case Procedure::kReaddirplus:
        return serve<decode_readdirplus, handle_list>(files_, call);
      case Procedure::kFsstat:
        return serve<decode_handle, handle_fsstat>(files_, call);
      case Procedure::kFsinfo:
        return serve<decode_handle, handle_fsinfo>(files_, call);
      case Procedure::kPathconf:
        return serve<decode_handle, handle_pathconf>(files_, call);
      case Procedure::kCommit:
        return serve<decode_range, handle_commit>(files_, call);
    }
    return answer(rpc::Status::kProcedureUnavailable);
  }

  bool reports_error(const rpc::Call& /*call*/, rpc::Bytes results) const override {
    return rpc::starts_with_error(results);
  }

  bool needs_reply_cache(const rpc::Call& call) const override {
    return is_non_idempotent(Procedure{call.header.procedure.number});
  }

  bool has_small_reply(const rpc::Call& call) const override {
    const Procedure procedure{call.header.procedure.number};
    return procedure != Procedure::kReaddir && procedure != Procedure::kReaddirplus;
  }

 private:
  fs::FileSystem& files_;
};

}  // namespace

bool is_refusal(rpc::Bytes results) {
  const auto status = static_cast<Status>(rpc::XdrReader(results).u32());
  return status == Status::kAcces || status == Status::kRoFs || status == Status::kStale ||
         status == Status::kBadHandle || status == Status::kJukebox;
}

bool is_too_weak(rpc::Bytes results) {
  return static_cast<Status>(rpc::XdrReader(results).u32()) == Status::kWrongSecurity;
}

access::Exemption exemption_of(const rpc::Procedure& procedure) {
  const Procedure number{procedure.number};
  const bool is_for_mounting = number == Procedure::kGetattr || number == Procedure::kFsinfo;
  return procedure.program == kProgram && is_for_mounting ? access::Exemption::kAtRoot
                                                          : access::Exemption::kNone;
}

std::unique_ptr<rpc::Program> make_program(fs::FileSystem& files) {
  return std::make_unique<NfsProgram>(files);
}

}  // namespace nfs::v3
