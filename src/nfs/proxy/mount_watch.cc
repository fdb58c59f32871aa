#include "nfs/proxy/mount_watch.h"

#include "io/log.h"
#include "nfs/fs/audit_events.h"
#include "nfs/proxy/reply_edits.h"
#include "rpc/auth/pass_through.h"

namespace nfs::proxy {
namespace {

constexpr size_t kMaxMountPathBytes = 1024;

// Null for a status that is not a refusal.
const char* explain_mount_refusal(NfsStatus status) {
  switch (status) {
    case NfsStatus::kNotFound:
    case NfsStatus::kNotDirectory:
      return "it has no such path, or hides it from this proxy's address";
    case NfsStatus::kNotPermitted:
    case NfsStatus::kAccessDenied:
      return "see that it exports this to the proxy's address, and reserved_port";
    case NfsStatus::kWrongSecurity:
      return "it wants another sec=";
    default:
      return nullptr;
  }
}

bool is_rejected(const rpc::XdrWriter& reply) {
  rpc::XdrReader in(reply.xdr());
  const std::optional<rpc::Status> status = rpc::decode_reply(in);
  return status == rpc::Status::kAuthTooWeak || status == rpc::Status::kBadCredentials;
}

std::string first_handle_in(const rpc::XdrWriter& reply) {
  ReplyScanner scanner(ReplyShape::kCompound);
  while (const auto result = scanner.next_result(reply.xdr())) {
    if (result->operation != Operation4::kGetHandle) continue;
    rpc::XdrReader in(rpc::Message{reply.xdr()}, result->position);
    return std::string(in.string(kMaxHandleBytes));
  }
  return {};
}

}  // namespace

void MountWatch::note(const rpc::Call& call, Step step, std::string_view path,
                      uint32_t status) const {
  const char* const reason = explain_mount_refusal(NfsStatus{status});
  if (status != 0 && reason == nullptr) return;
  if (path.empty()) path = "/";
  if (reason != nullptr) {
    // A client that names no flavor goes on to ask for the right one.
    const bool may_be_harmless =
        NfsStatus{status} == NfsStatus::kWrongSecurity ||
        (step == Step::kLookUp && NfsStatus{status} == NfsStatus::kNotFound);
    const io::LogLevel level = may_be_harmless ? io::LogLevel::kInfo : io::LogLevel::kWarning;
    const std::string host = call.connection().peer().host_text();
    if (step == Step::kMount) {
      io::log(level, "{} cannot mount {}: the server behind [{}] refuses; {}", host, path, section_,
              reason);
    } else {
      io::log(
          level,
          "{} cannot reach {}, in a mount or just after one: the server behind [{}] refuses; {}",
          host, path, section_, reason);
    }
  }
  if (!rpc::audit::is_on()) return;
  rpc::audit::Event event =
      fs::audit_event(access::caller_of(call), step == Step::kMount ? "mount" : "lookup");
  event.upstream = section_;
  event.place.name = path;
  event.result = fs::audit_result_of_status(status);
  rpc::audit::record_repeating(std::move(event));
}

void MountWatch::see_mount_call(const rpc::Call& call) const {
  if (call.header.procedure.number != kMountProcedure || !rpc::has_bare_arguments(call.header)) {
    return;
  }
  rpc::XdrReader results(call.reply.xdr());
  const auto status = is_rejected(call.reply) ? NfsStatus::kAccessDenied : decode_status3(results);
  if (!status) return;
  note(call, Step::kMount, call.arguments().string(kMaxMountPathBytes),
       static_cast<uint32_t>(*status));
}

void MountWatch::see_compound(const rpc::Call& call) {
  std::optional<CompoundReply> reply = CompoundReply::of(call.reply);
  if (!reply && !is_rejected(call.reply)) return;
  const io::Host host = call.connection().peer().host();
  rpc::XdrReader in = call.arguments();
  in.opaque(kAnyLength);
  in.u32();
  const uint32_t count = in.u32();

  std::optional<std::string> path;
  CallPlan unused;
  for (uint32_t index = 0; index < count && in.ok(); ++index) {
    using enum Operation4;
    const Operation4 operation{in.u32()};
    rpc::XdrReader arguments = in;
    if (operation == kPutHandle) path = path_at(host, arguments.string(kMaxHandleBytes));
    if (operation == kRestoreHandle || operation == kLookUpParent) path.reset();
    if (operation == kLookUp && path)
      *path += "/" + std::string(arguments.string(fs::kMaxNameBytes));
    if (path && path->size() > kMaxMountPathBytes) return;
    const bool begins =
        operation == kPutRootHandle || operation == kExchangeId || operation == kSetClientId;
    if (begins) path.emplace();

    if (begins && !reply)
      return note(call, Step::kMount, {}, static_cast<uint32_t>(NfsStatus::kAccessDenied));
    if (reply && reply->status != NfsStatus::kOk && index + 1 >= reply->count) {
      if (!path || (!begins && operation != kLookUp)) return;
      const bool tries_again =
          reply->status == NfsStatus::kWrongSecurity || reply->status == NfsStatus::kDelay;
      if (!tries_again) advance(host, std::nullopt);
      return note(call, begins ? Step::kMount : Step::kLookUp, *path,
                  static_cast<uint32_t>(reply->status));
    }
    if (operation == kGetHandle) {
      if (!path || !reply) return;
      if (path->empty()) note(call, Step::kMount, {}, 0);
      return advance(host,
                     Walk{first_handle_in(call.reply), *path, io::Clock::now() + kLongestStep});
    }
    if (!plan_reading_operation(operation, in, unused)) return;
  }
}

std::optional<std::string> MountWatch::path_at(const io::Host& host, std::string_view handle) {
  const auto now = io::Clock::now();
  if (now >= last_walk_ends_.load()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto walk = walks_.find(host);
  if (walk == walks_.end() || now >= walk->second.ends || walk->second.handle != handle) {
    return std::nullopt;
  }
  return walk->second.path;
}

void MountWatch::advance(const io::Host& host, std::optional<Walk> walk) {
  const auto now = io::Clock::now();
  const std::lock_guard lock(mutex_);
  std::erase_if(walks_,
                [&](const auto& one) { return one.first == host || now >= one.second.ends; });
  if (!walk || walks_.size() == kMaxWalks) return;
  last_walk_ends_ = walk->ends;
  walks_.emplace(host, std::move(*walk));
}

}  // namespace nfs::proxy
