#include "nfs/proxy/call_summary.h"

#include "nfs/proxy/operation_arguments.h"
#include "rpc/auth/pass_through.h"
#include "rpc/dispatch/program.h"

namespace nfs::proxy {
namespace {

// RFC 7530, RFC 8881, RFC 7862 and RFC 8276.
// clang-format off
constexpr std::array<std::string_view, 76> kOperationNames{
    "", "", "", "ACCESS", "CLOSE",
    "COMMIT", "CREATE", "DELEGPURGE", "DELEGRETURN", "GETATTR",
    "GETFH", "LINK", "LOCK", "LOCKT", "LOCKU",
    "LOOKUP", "LOOKUPP", "NVERIFY", "OPEN", "OPENATTR",
    "OPEN_CONFIRM", "OPEN_DOWNGRADE", "PUTFH", "PUTPUBFH", "PUTROOTFH",
    "READ", "READDIR", "READLINK", "REMOVE", "RENAME",
    "RENEW", "RESTOREFH", "SAVEFH", "SECINFO", "SETATTR",
    "SETCLIENTID", "SETCLIENTID_CONFIRM", "VERIFY", "WRITE", "RELEASE_LOCKOWNER",
    "BACKCHANNEL_CTL", "BIND_CONN_TO_SESSION", "EXCHANGE_ID", "CREATE_SESSION", "DESTROY_SESSION",
    "FREE_STATEID", "GET_DIR_DELEGATION", "GETDEVICEINFO", "GETDEVICELIST", "LAYOUTCOMMIT",
    "LAYOUTGET", "LAYOUTRETURN", "SECINFO_NO_NAME", "SEQUENCE", "SET_SSV",
    "TEST_STATEID", "WANT_DELEGATION", "DESTROY_CLIENTID", "RECLAIM_COMPLETE", "ALLOCATE",
    "COPY", "COPY_NOTIFY", "DEALLOCATE", "IO_ADVISE", "LAYOUTERROR",
    "LAYOUTSTATS", "OFFLOAD_CANCEL", "OFFLOAD_STATUS", "READ_PLUS", "SEEK",
    "WRITE_SAME", "CLONE", "GETXATTR", "SETXATTR", "LISTXATTRS",
    "REMOVEXATTR"};
// clang-format on

bool only_sets_the_scene(Operation4 operation) {
  using enum Operation4;
  return operation == kSequence || operation == kPutHandle || operation == kPutRootHandle ||
         operation == kPutPublicHandle || operation == kSaveHandle || operation == kRestoreHandle;
}

// The call is read once, here, and the operations are counted when the reply says how many ran.
void note_compound(const rpc::Call& call) {
  rpc::XdrReader in = call.arguments();
  in.opaque(kAnyLength);  // The tag.
  in.u32();
  bool has_main = false;
  for (uint32_t left = in.u32(); left > 0; --left) {
    const uint32_t number = in.u32();
    if (number >= kOperationNames.size() || kOperationNames[number].empty()) return;
    const Operation4 operation{number};
    call.activity.note_part(static_cast<uint8_t>(number));
    if (!has_main) call.activity.note_operation(kOperationNames[number]);
    has_main = has_main || !only_sets_the_scene(operation);
    if (operation == Operation4::kSequence) {
      in.fixed(kSequenceArgumentBytes);
    } else if (operation == Operation4::kPutHandle && !has_main) {
      call.activity.note_file(in.opaque(kMaxHandleBytes));
    } else if (left == 1 || !skip_arguments(operation, in)) {
      return;
    }
  }
}

// None unless RPC reports success.
std::optional<rpc::Bytes> results_in(rpc::Bytes reply) {
  // What follows the XID nearly always: a reply, accepted, with no verifier, that succeeded.
  static constexpr std::array<uint8_t, 5 * kWordBytes> kUsualHeader{0, 0, 0, 1};
  if (reply.size() >= kWordBytes + kUsualHeader.size() &&
      std::memcmp(&reply[kWordBytes], kUsualHeader.data(), kUsualHeader.size()) == 0) {
    return reply.subspan(kWordBytes + kUsualHeader.size());
  }
  rpc::XdrReader in(reply);
  if (rpc::decode_reply(in) != rpc::Status::kSuccess) return std::nullopt;
  return reply.subspan(in.position());
}

}  // namespace

std::span<const std::string_view> operation_names() { return kOperationNames; }

void note_activity(const rpc::Call& call) {
  const rpc::Procedure& procedure = call.header.procedure;
  if (procedure.program == kMountProgram || !rpc::has_bare_arguments(call.header)) return;
  if (procedure.version == 3) {
    call.activity.note_file(call.arguments().opaque(kMaxHandleBytes));
  } else if (procedure.number == kCompoundProcedure) {
    note_compound(call);
  }
}

bool has_failed(const rpc::Call& call) {
  const std::optional<rpc::Bytes> results = results_in(call.reply.xdr());
  if (!results) return true;
  const rpc::Procedure& procedure = call.header.procedure;
  const bool has_status = procedure.program != kMountProgram || procedure.number == kMountProcedure;
  return rpc::starts_with_error(*results) && has_status && rpc::has_bare_arguments(call.header);
}

void count_operations(const rpc::Call& call, io::Duration elapsed,
                      std::span<rpc::ProcedureCounters> by_number) {
  rpc::XdrReader in(results_in(call.reply.xdr()).value_or(rpc::Bytes()));
  in.u32();               // The status.
  in.opaque(kAnyLength);  // The tag.
  const std::span<const uint8_t> asked = call.activity.parts();
  const size_t ran = std::min<size_t>(in.u32(), asked.size());
  for (size_t i = 0; i < ran; ++i) {
    const bool takes_time = i + 1 == ran || !only_sets_the_scene(Operation4{asked[i]});
    by_number[asked[i]].record(takes_time ? std::exchange(elapsed, {}) : io::Duration());
  }
}

}  // namespace nfs::proxy
