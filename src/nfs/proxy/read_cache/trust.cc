#include "nfs/proxy/read_cache/trust.h"

#include "nfs/proxy/read_cache/read_messages.h"

namespace nfs::proxy {
namespace {

constexpr size_t kLongestQuestionBytes = 512;
constexpr size_t kLongestAnswerBytes = 512;

bool is(const rpc::Call& call, Procedure3 procedure) {
  return call.header.procedure == rpc::Procedure{kNfsProgram, 3, static_cast<uint32_t>(procedure)};
}

// Empty if there are none.
rpc::Bytes optional_attributes(rpc::XdrReader& in) {
  return in.boolean() ? in.fixed(kAttributes3Bytes) : rpc::Bytes();
}

}  // namespace

bool Trust::is_about_metadata() const {
  return (is(call_, Procedure3::kGetattr) || is(call_, Procedure3::kLookup) ||
          is(call_, Procedure3::kAccess)) &&
         call_.arguments().remaining() <= kLongestQuestionBytes;
}

bool Trust::answer_metadata() {
  rpc::encode_reply(call_.reply, call_.header.xid, rpc::Status::kSuccess);
  if (answers_.recall(question(), call_.reply)) return true;
  call_.reply.clear();
  return false;
}

void Trust::learn_from_reply() {
  const bool is_listing = is(call_, Procedure3::kReaddirplus);
  const std::vector<std::byte> whole =
      is_listing ? call_.reply.message().flatten() : std::vector<std::byte>();
  const rpc::Bytes reply = is_listing ? whole : call_.reply.xdr();
  rpc::XdrReader in(reply);
  const std::optional<NfsStatus> status = decode_status3(in);
  if (!status) return;
  const rpc::Bytes results = reply.subspan(in.position() - kWordBytes);
  if (is_about_metadata() && results.size() <= kLongestAnswerBytes &&
      (status == NfsStatus::kOk || status == NfsStatus::kNotFound)) {
    answers_.keep(question(), results, asked_);
  }
  if (status != NfsStatus::kOk) return;

  rpc::Bytes handle = call_.arguments().opaque(kMaxHandleBytes);
  if (is(call_, Procedure3::kLookup)) handle = in.opaque(kMaxHandleBytes);
  if (is_listing) {
    notice_listing(in);
  } else if (is(call_, Procedure3::kGetattr)) {
    notice(handle, in.fixed(kAttributes3Bytes));
  } else if (!is(call_, Procedure3::kCommit)) {
    notice(handle, optional_attributes(in));
  }
}

void Trust::notice_listing(rpc::XdrReader& in) {
  optional_attributes(in);
  in.u64();  // The cookie verifier.
  while (in.boolean()) {
    in.u64();
    in.opaque(kAnyLength);
    in.u64();
    const rpc::Bytes attributes = optional_attributes(in);
    if (in.boolean()) notice(in.opaque(kMaxHandleBytes), attributes);
  }
}

void Trust::notice(rpc::Bytes handle, rpc::Bytes attributes) {
  if (!attributes.empty()) blocks_.forget_unless_at({3, handle}, version_in(attributes));
}

bool Trust::begin_read_reply(const FileVersion& version) {
  rpc::XdrWriter& out = call_.reply;
  rpc::encode_reply(out, call_.header.xid, rpc::Status::kSuccess);
  out.u32(static_cast<uint32_t>(NfsStatus::kOk));
  out.boolean(true);
  if (answers_.recall(question(), out) &&
      version_in(out.xdr().last(kAttributes3Bytes)) == version) {
    return true;
  }
  out.clear();
  return false;
}

void Trust::note_read(rpc::Bytes attributes) { answers_.keep(question(), attributes, asked_); }

rpc::Bytes Trust::question() {
  const rpc::CallHeader& header = call_.header;
  scratch_.clear();
  for (const uint32_t word :
       {header.procedure.number, static_cast<uint32_t>(identities_.squash), identities_.anon_uid,
        identities_.anon_gid, static_cast<uint32_t>(header.flavor)}) {
    scratch_.u32(word);
  }
  if (header.flavor == rpc::AuthFlavor::kSys) {
    for (const uint32_t word : {header.sys.uid, header.sys.gid, header.sys.group_count})
      scratch_.u32(word);
    for (const uint32_t group : header.sys.groups()) scratch_.u32(group);
  }
  // Leave to read holds for all of a file.
  rpc::XdrReader in = call_.arguments();
  scratch_.opaque(is(call_, Procedure3::kRead) ? in.opaque(kMaxHandleBytes)
                                               : in.fixed(in.remaining()));
  return scratch_.xdr();
}

}  // namespace nfs::proxy
