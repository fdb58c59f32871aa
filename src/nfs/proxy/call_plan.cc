#include "nfs/proxy/call_plan.h"

#include <algorithm>

#include "rpc/auth/pass_through.h"

namespace nfs::proxy {
namespace {

constexpr size_t kCookieAndVerifierBytes = 16;

void ask_for(size_t& total_bytes, size_t more_bytes) {
  total_bytes = std::min<size_t>(total_bytes + more_bytes, kMaxTransferBytes);
}

// The word that follows a handle and `skipped_bytes`.
uint32_t count_after_handle(rpc::XdrReader& in, size_t skipped_bytes) {
  in.opaque(kAnyLength);
  in.fixed(skipped_bytes);
  return in.u32();
}

CallPlan plan_version3(Procedure3 procedure, rpc::XdrReader& in) {
  CallPlan plan{.needs_reply_cache = is_non_idempotent(procedure),
                .reply_cache_group = static_cast<uint32_t>(procedure)};
  switch (procedure) {
    case Procedure3::kSetattr:
    case Procedure3::kWrite:
      plan.changed_file = in.opaque(kMaxHandleBytes);
      break;
    case Procedure3::kFsinfo:
      plan.shape = ReplyShape::kSmall;
      plan.states_limits = plan.is_edited = true;
      break;
    case Procedure3::kRead:
      plan.shape = ReplyShape::kRead3;
      ask_for(plan.payload_bytes, count_after_handle(in, kOffsetBytes));
      break;
    case Procedure3::kReadlink:
      plan.shape = ReplyShape::kReadLink3;
      break;
    case Procedure3::kReaddir:
      ask_for(plan.listing_bytes, count_after_handle(in, kCookieAndVerifierBytes));
      break;
    case Procedure3::kReaddirplus:
      ask_for(plan.listing_bytes, count_after_handle(in, kCookieAndVerifierBytes + kWordBytes));
      break;
    default:
      break;
  }
  return plan;
}

// Gives its first word.
uint32_t skip_bitmap(rpc::XdrReader& in) {
  const rpc::Bytes words = in.fixed(in.u32() * kWordBytes);
  return words.empty() ? 0 : rpc::load_u32(words.data());
}

bool changes_data(Operation4 operation) {
  using enum Operation4;
  return operation == kWrite || operation == kSetAttributes || operation == kAllocate ||
         operation == kDeallocate || operation == kCopy || operation == kClone ||
         operation == kWriteSame;
}

bool is_used_to_mount(Operation4 operation) {
  using enum Operation4;
  return operation == kLookUp || operation == kPutRootHandle || operation == kExchangeId ||
         operation == kSetClientId;
}

// Every call of version 4 is a COMPOUND, so its first change says which results it competes with.
Procedure3 counterpart_of(Operation4 change) {
  switch (change) {
    case Operation4::kWrite:
    case Operation4::kCommit:
      return Procedure3::kWrite;
    case Operation4::kRename:
      return Procedure3::kRename;
    case Operation4::kRemove:
      return Procedure3::kRemove;
    case Operation4::kLink:
      return Procedure3::kLink;
    case Operation4::kCreate:
      return Procedure3::kMkdir;
    case Operation4::kOpen:
      return Procedure3::kCreate;
    case Operation4::kSetAttributes:
      return Procedure3::kSetattr;
    default:
      return Procedure3::kNull;  // Closing, locking and the like have a group to themselves.
  }
}

CallPlan plan_compound(rpc::XdrReader& in) {
  CallPlan plan{.shape = ReplyShape::kCompound};
  in.opaque(kAnyLength);  // The tag.
  const bool has_sessions = in.u32() > 0;
  rpc::Bytes file;
  for (uint32_t left = in.u32(); left > 0 && in.ok(); --left) {
    const auto operation = static_cast<Operation4>(in.u32());
    if (operation == Operation4::kPutHandle) file = rpc::XdrReader(in).opaque(kMaxHandleBytes);
    plan.may_be_part_of_mount |= is_used_to_mount(operation);
    if (!plan_reading_operation(operation, in, plan)) {
      if (changes_data(operation)) plan.changed_file = file;
      if (operation == Operation4::kCreateSession) plan.states_limits = plan.is_edited = true;
      plan.needs_reply_cache = !has_sessions;
      plan.reply_cache_group = static_cast<uint32_t>(counterpart_of(operation));
      break;
    }
  }
  return plan;
}

CallPlan plan_sealed(const rpc::Procedure& procedure) {
  const auto number = static_cast<Procedure3>(procedure.number);
  const bool may_be_large = procedure.version == 4
                                ? procedure.number == kCompoundProcedure
                                : number == Procedure3::kRead || number == Procedure3::kReaddir ||
                                      number == Procedure3::kReaddirplus;
  return {.listing_bytes = may_be_large ? kMaxTransferBytes : 0, .sealed = true};
}

CallPlan plan_bare(const rpc::Procedure& procedure, rpc::XdrReader& in) {
  if (procedure.program == kAclProgram) {
    return {.needs_reply_cache = procedure.number == kSetAclProcedure,
            .reply_cache_group = procedure.number};
  }
  if (procedure.program != kNfsProgram) return {};
  if (procedure.version == 3) return plan_version3(static_cast<Procedure3>(procedure.number), in);
  return procedure.number == kCompoundProcedure ? plan_compound(in) : CallPlan();
}

}  // namespace

bool plan_reading_operation(Operation4 operation, rpc::XdrReader& in, CallPlan& plan) {
  switch (operation) {
    case Operation4::kGetHandle:
    case Operation4::kLookUpParent:
    case Operation4::kPutPublicHandle:
    case Operation4::kPutRootHandle:
    case Operation4::kReadLink:
    case Operation4::kRestoreHandle:
    case Operation4::kSaveHandle:
      return true;
    case Operation4::kAccess:
      in.u32();
      return true;
    case Operation4::kRenew:
      in.u64();
      return true;
    case Operation4::kLookUp:
    case Operation4::kPutHandle:
      in.opaque(kAnyLength);
      return true;
    case Operation4::kGetAttributes:
      if ((skip_bitmap(in) & (kMaxReadAttribute | kMaxWriteAttribute)) != 0) {
        plan.states_limits = plan.is_edited = true;
      }
      return true;
    case Operation4::kVerify:
    case Operation4::kVerifyDifferent:
      skip_bitmap(in);
      in.opaque(kAnyLength);
      return true;
    case Operation4::kSequence:
      in.fixed(kSequenceArgumentBytes);
      return true;
    case Operation4::kRead:
    case Operation4::kReadPlus:
      plan.has_read_plus |= operation == Operation4::kReadPlus;
      in.fixed(kStateIdBytes + kOffsetBytes);
      ask_for(operation == Operation4::kRead ? plan.payload_bytes : plan.listing_bytes, in.u32());
      return true;
    case Operation4::kReadDirectory:
      in.fixed(kCookieAndVerifierBytes + kWordBytes);
      ask_for(plan.listing_bytes, in.u32());
      skip_bitmap(in);
      return true;
    default:
      return false;
  }
}

CallPlan plan_call(const rpc::CallHeader& header, rpc::Bytes message) {
  if (!rpc::has_bare_arguments(header)) return plan_sealed(header.procedure);
  rpc::XdrReader in(message);
  in.fixed(header.size);
  CallPlan plan = plan_bare(header.procedure, in);
  // A reply's verifier signs the call's sequence number, which is new in each copy of the call.
  if (header.flavor == rpc::AuthFlavor::kGss) plan.needs_reply_cache = false;
  plan.may_be_resent = header.procedure.version != 4;
  return plan;
}

}  // namespace nfs::proxy
