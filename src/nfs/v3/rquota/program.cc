#include "nfs/v3/rquota/program.h"

namespace nfs::v3::rquota {
namespace {

constexpr std::array<std::string_view, 5> kProcedureNames = {"NULL", "GETQUOTA", "GETACTIVEQUOTA",
                                                             "SETQUOTA", "SETACTIVEQUOTA"};

void encode_status(rpc::XdrWriter& out, QuotaStatus status) {
  out.u32(static_cast<uint32_t>(status));
}

class QuotaProgram final : public rpc::Program {
 public:
  explicit QuotaProgram(fs::FileSystem& files) : files_(files) {}

  rpc::ProgramInfo info() const override {
    return {kProgram, {kFirstVersion, kExtendedVersion}, "rquota", kProcedureNames};
  }

  bool has_small_reply(const rpc::Call& /*call*/) const override { return true; }

  io::Task<rpc::Status> handle(rpc::Call& call) override {
    const Procedure procedure{call.header.procedure.number};
    if (procedure == Procedure::kNull) co_return rpc::Status::kSuccess;
    if (procedure > Procedure::kSetActive) co_return rpc::Status::kProcedureUnavailable;
    if (!call.user) co_return rpc::Status::kAuthTooWeak;
    if (procedure >= Procedure::kSet) {
      encode_status(call.reply, QuotaStatus::kNotPermitted);
      co_return rpc::Status::kSuccess;
    }
    rpc::XdrReader in = call.arguments();
    const QuotaArguments arguments = decode_get(in, call.header.procedure.version);
    if (!in.ok()) co_return rpc::Status::kGarbageArguments;

    const auto quota = co_await find_quota(call, arguments);
    if (quota) {
      encode_status(call.reply, QuotaStatus::kOk);
      encode_quota(call.reply, *quota);
    } else if (quota.error() == fs::Failure::kTryLater) {
      co_return rpc::Status::kSystemError;
    } else {
      const bool is_refused = quota.error() == fs::Failure::kNotPermitted;
      encode_status(call.reply, is_refused ? QuotaStatus::kNotPermitted : QuotaStatus::kNoQuota);
    }
    co_return rpc::Status::kSuccess;
  }

 private:
  io::Task<fs::Result<fs::Quota>> find_quota(const rpc::Call& call,
                                             const QuotaArguments& arguments) {
    access::Caller caller = access::caller_of(call);
    caller.privileged_port = true;  // Users run `quota` themselves, so `secure` cannot apply.
    // For an NFSv4 mount, `quota --mixed-pathnames` leaves the first slash out.
    std::string path(arguments.path);
    if (!path.starts_with('/')) path.insert(path.begin(), '/');
    const auto handle = co_await files_.mount(caller, path);
    if (!handle) {
      const bool is_busy = handle.error() == fs::Failure::kTryLater;
      co_return is_busy ? fs::Failure::kTryLater : fs::Failure::kNotFound;
    }
    const fs::Handle& directory = *handle;
    const auto resolved = co_await files_.resolve(caller, directory);
    if (!resolved) co_return resolved.error();
    const fs::FileRef& file = *resolved;
    auto quota = co_await files_.get_quota(caller, file, arguments.owner);
    co_return quota;
  }

  fs::FileSystem& files_;
};

}  // namespace

std::unique_ptr<rpc::Program> make_program(fs::FileSystem& files) {
  return std::make_unique<QuotaProgram>(files);
}

}  // namespace nfs::v3::rquota
