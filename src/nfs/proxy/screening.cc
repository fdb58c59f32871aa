#include "nfs/proxy/screening.h"

#include "nfs/proxy/operation_arguments.h"
#include "nfs/proxy/reply_edits.h"
#include "rpc/auth/pass_through.h"

namespace nfs::proxy {
namespace {

constexpr uint32_t kOpenToRead = 1;
constexpr uint32_t kOpenToWrite = 2;
constexpr uint32_t kWantsWriteDelegation = 0x200;  // Alone, or as part of "any".

// How many absent attribute lists follow the status of a procedure that failed. None if it is known
// to change nothing.
std::optional<int> empty_words_of_refusal(const rpc::Procedure& procedure) {
  if (procedure.program == kAclProgram) {
    return procedure.number == kSetAclProcedure ? std::optional(1) : std::nullopt;
  }
  const auto number = static_cast<Procedure3>(procedure.number);
  if (number == Procedure3::kRename) return 4;
  if (number == Procedure3::kLink) return 3;
  return is_non_idempotent(number) ? std::optional(2) : std::nullopt;
}

NfsStatus judge_open(rpc::XdrReader& in) {
  const OpenPurpose open = read_open_purpose(in);
  if (open.creates || (open.access & (kOpenToWrite | kWantsWriteDelegation)) != 0) {
    return NfsStatus::kReadOnly;
  }
  read_open_name(in, open);
  return NfsStatus::kOk;
}

NfsStatus judge_for_reader(Operation4 operation, rpc::XdrReader& in, bool is_last) {
  using enum Operation4;
  if (skip_harmless_operation(operation, in)) return NfsStatus::kOk;
  switch (operation) {
    case kOpen:
      return judge_open(in);
    case kOpenAttributes:
      return in.u32() == 0 ? NfsStatus::kOk : NfsStatus::kReadOnly;
    // Clients send these alone, so where their arguments end does not matter.
    case kSetClientId:
    case kExchangeId:
    case kCreateSession:
    case kControlBackchannel:
      return is_last ? NfsStatus::kOk : NfsStatus::kNotSupported;
    case kGetLayout:  // It would lead the client round the proxy.
      return NfsStatus::kNoLayout;
    case kCreate:
    case kLink:
    case kRemove:
    case kRename:
    case kSetAttributes:
    case kWrite:
    case kCommitLayout:
    case kAllocate:
    case kCopy:
    case kDeallocate:
    case kWriteSame:
    case kClone:
    case kSetXattr:
    case kRemoveXattr:
      return NfsStatus::kReadOnly;
    default:
      return operation >= kAccess && operation <= kRemoveXattr ? NfsStatus::kNotSupported
                                                               : NfsStatus::kIllegalOperation;
  }
}

// In NFSv4.0 a refused OPEN still advances its owner's sequence number (RFC 7530, 9.1.7). So the
// upstream gets one that must fail too. `in` stands at the refused one's arguments.
bool encode_failing_open(rpc::XdrWriter& out, rpc::XdrReader in) {
  const uint32_t sequence = in.u32();
  in.fixed(2 * kWordBytes);
  const uint64_t client = in.u64();
  const rpc::Bytes owner = in.opaque(kAnyLength);
  if (!in.ok()) return false;
  for (const uint32_t word :
       {static_cast<uint32_t>(Operation4::kOpen), sequence, kOpenToRead, 0U}) {
    out.u32(word);
  }
  out.u64(client);
  out.opaque(owner);
  out.u64(0);  // It does not create, and goes by name.
  out.string(".nfs-rdma-proxy-refused-open-7c41d9e2b65f80a3");
  return true;
}

}  // namespace

std::optional<rpc::Status> refuse_change(rpc::Call& call) {
  const rpc::Procedure& procedure = call.header.procedure;
  if (procedure.program == kMountProgram || procedure.number == kNullProcedure) return std::nullopt;
  const size_t known_count = procedure.program == kAclProgram ? kAclProcedureNames.size()
                             : procedure.version == 4         ? kNfs4ProcedureNames.size()
                                                              : kNfs3ProcedureNames.size();
  if (procedure.number >= known_count) return rpc::Status::kProcedureUnavailable;
  if (procedure.version == 4) {
    if (rpc::has_bare_arguments(call.header)) return std::nullopt;
    return rpc::Status::kAuthTooWeak;
  }
  const std::optional<int> empty_words = empty_words_of_refusal(procedure);
  if (!empty_words) return std::nullopt;
  // Only the upstream could sign an answer.
  if (call.header.flavor == rpc::AuthFlavor::kGss) return rpc::Status::kAuthTooWeak;
  rpc::encode_reply(call.reply, call.header.xid, rpc::Status::kSuccess);
  call.reply.u32(static_cast<uint32_t>(NfsStatus::kReadOnly));
  for (int word = 0; word < *empty_words; ++word) call.reply.u32(0);
  return rpc::Status::kSuccess;
}

std::optional<ScreenedCompound> ScreenedCompound::of(rpc::Bytes arguments, const Bans& bans) {
  rpc::XdrReader in(arguments);
  in.opaque(kAnyLength);
  const uint32_t minor_version = in.u32();
  const size_t count_position = in.position();
  const uint32_t count = in.u32();
  // With no arguments at all, the upstream says that they are garbage.
  if (!in.ok()) return ScreenedCompound();

  CallPlan unused;
  for (uint32_t index = 0; index < count; ++index) {
    const size_t start = in.position();
    const auto operation = static_cast<Operation4>(in.u32());
    const rpc::XdrReader at_arguments = in;
    NfsStatus status = NfsStatus::kOk;
    if (operation == Operation4::kReadPlus && bans.read_plus) {
      status = NfsStatus::kNotSupported;
    } else if (!plan_reading_operation(operation, in, unused)) {
      if (!bans.changes) return std::nullopt;
      status = judge_for_reader(operation, in, index + 1 == count);
    }
    if (status == NfsStatus::kOk && in.ok()) continue;

    ScreenedCompound cut;
    cut.passed_count_ = index;
    cut.refused_ = status == NfsStatus::kIllegalOperation ? Operation4::kIllegal : operation;
    cut.status_ = in.ok() ? status : NfsStatus::kBadXdr;
    cut.arguments_.fixed(arguments.first(start));
    cut.has_stand_in_ = minor_version == 0 && operation == Operation4::kOpen &&
                        encode_failing_open(cut.arguments_, at_arguments);
    cut.arguments_.overwrite_u32(count_position, index + (cut.has_stand_in_ ? 1 : 0));
    return cut;
  }
  return std::nullopt;
}

void ScreenedCompound::complete(rpc::XdrWriter& reply) const {
  std::optional<CompoundReply> head = CompoundReply::of(reply);
  if (!head || arguments_.size() == 0) return;
  if (has_stand_in_) {
    const bool failed_as_planned =
        head->count == passed_count_ + 1 &&
        (head->status == NfsStatus::kNotFound || head->status == NfsStatus::kNotDirectory);
    const std::span<const rpc::Bulk> items = reply.message().bulk;
    if (!failed_as_planned || (!items.empty() && items.back().position == reply.size())) return;
    reply.overwrite_u32(reply.size() - kWordBytes, static_cast<uint32_t>(status_));
  } else {
    if (head->status != NfsStatus::kOk || head->count != passed_count_) return;
    ++head->count;
    reply.u32(static_cast<uint32_t>(refused_));
    reply.u32(static_cast<uint32_t>(status_));
    if (refused_ == Operation4::kSetAttributes) reply.u32(0);  // The attributes that were set.
  }
  head->status = status_;
  head->store(reply);
}

rpc::Bytes leading_arguments(const rpc::Call& call) {
  const rpc::Message& message = call.message;
  const size_t end = message.bulk.empty() ? message.xdr.size() : message.bulk.front().position;
  return message.xdr.first(end).subspan(call.header.size);
}

}  // namespace nfs::proxy
