#include "nfs/proxy/audited_changes.h"

#include <fmt/core.h>

#include "nfs/fs/audit_events.h"
#include "nfs/proxy/operation_arguments.h"
#include "nfs/proxy/reply_edits.h"
#include "rpc/auth/pass_through.h"

namespace nfs::proxy {
namespace {

using rpc::audit::Event;

constexpr size_t kMaxChangesInCompound = 16;
constexpr std::string_view kUnknownResult = "unknown";

std::string read_handle_as_text(rpc::XdrReader& in) {
  std::string text;
  for (const std::byte byte : in.opaque(kMaxHandleBytes)) {
    text += fmt::format("{:02x}", to_integer<int>(byte));
  }
  return text;
}

std::string shortened(std::string_view name) {
  return std::string(name.substr(0, fs::kMaxNameBytes));
}

std::string read_name(rpc::XdrReader& in) { return shortened(in.string(kAnyLength)); }

Event read_change3(const rpc::Procedure& procedure, rpc::XdrReader& in) {
  Event event{.operation = fs::audit_operation(procedure)};
  event.place.handle = read_handle_as_text(in);
  const Procedure3 number{procedure.number};
  if (procedure.program == kAclProgram || number == Procedure3::kSetattr) return event;
  if (number == Procedure3::kWrite) {
    in.u64();
    event.bytes = in.u32();
    return event;
  }
  if (number != Procedure3::kLink) event.place.name = read_name(in);
  if (number == Procedure3::kLink || number == Procedure3::kRename) {
    event.to.handle = read_handle_as_text(in);
    event.to.name = read_name(in);
  }
  return event;
}

// Goes through a compound's operations, with the handles that they work on.
class CompoundChanges {
 public:
  explicit CompoundChanges(rpc::XdrReader& in) : in_(in) {}

  // The operation is empty for one that changes nothing. It fails the reader at one that it does
  // not know.
  Event read_next() {
    using enum Operation4;
    const Operation4 operation{in_.u32()};
    Event event = read_arguments(operation);
    if (operation == kSaveHandle) saved_ = current_;
    if (operation == kRestoreHandle) current_ = saved_;
    if (operation == kLookUp || operation == kLookUpParent || operation == kPutRootHandle ||
        operation == kPutPublicHandle || operation == kCreate || operation == kOpen) {
      current_.clear();
    }
    return event;
  }

  // Clients send these alone, so nothing needs to know where their arguments end.
  bool stopped_at_harmless() const { return stopped_at_harmless_; }

 private:
  Event on_current(std::string_view operation, std::string name = {}) const {
    return {.operation = operation, .place = {.handle = current_, .name = std::move(name)}};
  }

  Event from_saved(std::string_view operation, std::string from = {}, std::string to = {}) const {
    return {.operation = operation,
            .place = {.handle = saved_, .name = std::move(from)},
            .to = {.handle = current_, .name = std::move(to)}};
  }

  static Event with_bytes(Event event, uint64_t bytes) {
    event.bytes = bytes;
    return event;
  }

  Event read_create() {
    const auto [type, name] = read_creation(in_);
    const char* const special = type == Creation::kSymlink ? "symlink" : "mknod";
    return on_current(type == Creation::kDirectory ? "mkdir" : special, shortened(name));
  }

  Event read_open() {
    const OpenPurpose purpose = read_open_purpose(in_);
    return on_current(purpose.creates ? "create" : "", shortened(read_open_name(in_, purpose)));
  }

  Event read_transfer(Operation4 operation) {
    in_.fixed(2 * kStateIdBytes + 2 * kOffsetBytes);
    const uint64_t bytes = in_.u64();
    if (operation == Operation4::kCopy) {
      in_.fixed(2 * kWordBytes);
      in_.u32_up_to(0);  // Other servers to copy from.
    }
    return with_bytes(from_saved(operation == Operation4::kCopy ? "copy" : "clone"), bytes);
  }

  Event read_xattr(Operation4 operation) {
    const bool sets = operation == Operation4::kSetXattr;
    if (sets) in_.u32();
    Event event = on_current(sets ? "setxattr" : "removexattr");
    event.details.push_back({"attribute", "user." + read_name(in_)});
    if (sets) in_.opaque(kAnyLength);
    return event;
  }

  Event read_arguments(Operation4 operation) {
    using enum Operation4;
    switch (operation) {
      case kPutHandle:
        current_ = read_handle_as_text(in_);
        return {};
      case kCreate:
        return read_create();
      case kOpen:
        return read_open();
      case kRemove:
        return on_current("remove", read_name(in_));
      case kLink:
        return from_saved("link", {}, read_name(in_));
      case kRename: {
        std::string from = read_name(in_);
        return from_saved("rename", std::move(from), read_name(in_));
      }
      case kSetAttributes:
        skip_arguments(operation, in_);
        return on_current("setattr");
      case kWrite:
        in_.fixed(kStateIdBytes + kOffsetBytes + kWordBytes);
        return with_bytes(on_current("write"), in_.opaque(kAnyLength).size());
      case kAllocate:
      case kDeallocate:
        in_.fixed(kStateIdBytes + kOffsetBytes);
        return with_bytes(on_current(operation == kAllocate ? "allocate" : "deallocate"),
                          in_.u64());
      case kCopy:
      case kClone:
        return read_transfer(operation);
      case kSetXattr:
      case kRemoveXattr:
        return read_xattr(operation);
      default:
        break;
    }
    CallPlan unused;
    if (plan_reading_operation(operation, in_, unused) || skip_harmless_operation(operation, in_)) {
      return {};
    }
    stopped_at_harmless_ = operation == kExchangeId || operation == kCreateSession ||
                           operation == kSetClientId || operation == kControlBackchannel;
    in_.fail();
    return {};
  }

  rpc::XdrReader& in_;
  std::string current_;  // These two are empty where the call does not say.
  std::string saved_;
  bool stopped_at_harmless_ = false;
};

std::vector<SeenChange> changes_in_compound(rpc::XdrReader& in) {
  std::vector<SeenChange> changes;
  in.opaque(kAnyLength);
  in.u32();
  const uint32_t count = in.u32();
  CompoundChanges compound(in);
  for (uint32_t index = 0; index < count && in.ok(); ++index) {
    Event event = compound.read_next();
    if (!event.operation.empty()) changes.push_back({std::move(event), index});
    const bool has_more = index + 1 < count;
    const bool hides_some = in.ok() ? has_more && changes.size() == kMaxChangesInCompound
                                    : has_more || !compound.stopped_at_harmless();
    if (!hides_some) continue;
    changes.push_back({{.operation = "unreadable"}, index});
    break;
  }
  return changes;
}

std::string result_of(std::optional<NfsStatus> status) {
  return status ? fs::audit_result_of_status(static_cast<uint32_t>(*status))
                : std::string(kUnknownResult);
}

}  // namespace

std::vector<SeenChange> changes_in(const rpc::CallHeader& header, const rpc::Message& call,
                                   const rpc::XdrWriter& reply) {
  const rpc::Procedure& procedure = header.procedure;
  const bool is_compound = procedure == rpc::Procedure{kNfsProgram, 4, kCompoundProcedure};
  const std::string_view operation = is_compound ? "unreadable" : fs::audit_operation(procedure);
  if (operation.empty()) return {};
  if (!rpc::has_bare_arguments(header)) {
    return {{{.operation = operation, .result = result_of(std::nullopt)}}};
  }

  rpc::XdrReader in(call, header.size);
  if (!is_compound) {
    rpc::XdrReader results(reply.xdr());
    Event event = read_change3(procedure, in);
    event.result = result_of(decode_status3(results));
    return {{std::move(event)}};
  }
  std::vector<SeenChange> changes = changes_in_compound(in);
  const std::optional<CompoundReply> head = CompoundReply::of(reply);
  std::erase_if(changes, [&](const SeenChange& one) { return head && one.index >= head->count; });
  for (auto& [event, index] : changes) {
    if (!head || event.operation == "unreadable") {
      event.result = result_of(std::nullopt);
    } else if (index + 1 == head->count) {
      event.result = result_of(head->status);
    }
  }
  return changes;
}

void audit_changes(const rpc::Call& call, rpc::Status status, const std::string& section) {
  const rpc::XdrWriter no_reply;
  const rpc::XdrWriter& reply = status == rpc::Status::kSuccess ? call.reply : no_reply;
  for (SeenChange& seen : changes_in(call.header, call.message, reply)) {
    if (seen.event.result == result_of(NfsStatus::kDelay)) continue;
    Event event = fs::audit_event(access::caller_of(call), seen.event.operation);
    event.upstream = section;
    event.place = std::move(seen.event.place);
    event.to = std::move(seen.event.to);
    event.details = std::move(seen.event.details);
    event.result = status == rpc::Status::kAuthTooWeak ? result_of(NfsStatus::kAccessDenied)
                                                       : std::move(seen.event.result);
    if (event.result == rpc::audit::kSucceeded) event.bytes = seen.event.bytes;
    (event.bytes ? rpc::audit::record_repeating : rpc::audit::record)(std::move(event));
  }
}

}  // namespace nfs::proxy
