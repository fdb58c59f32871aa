#include "nfs/proxy/forwarder.h"

#include "io/log.h"
#include "nfs/access/admission.h"
#include "nfs/access/client_names.h"
#include "nfs/access/rule_set.h"
#include "nfs/fs/audit_events.h"
#include "nfs/proxy/audited_changes.h"
#include "nfs/proxy/outgoing_call.h"
#include "nfs/proxy/reply_edits.h"
#include "nfs/proxy/screening.h"

namespace nfs::proxy {
namespace {

constexpr auto kNamePause = std::chrono::milliseconds(100);
constexpr rpc::Procedure kAccess3{kNfsProgram, 3, static_cast<uint32_t>(Procedure3::kAccess)};

// The rule that lets the call in, or the objection to it.
io::Result<const Policy*, std::string_view> admit(const rpc::CallHeader& header,
                                                  access::Caller caller, const Policy& all) {
  caller.privileged_port |= header.procedure.number == kNullProcedure;
  const auto index = access::rule_for(caller, all);
  if (!index) return std::string_view(access::describe(index.error()));
  const Policy* const rule = all.rules ? &all.rules->rules()[*index] : &all;
  if (header.flavor == rpc::AuthFlavor::kGss && rule->identities.squash != access::Squash::kNone) {
    return std::string_view("Kerberos needs squash = none");
  }
  return rule;
}

void audit_refusal(const access::Caller& caller, const std::string& section,
                   std::string_view reason) {
  if (!rpc::audit::is_on()) return;
  rpc::audit::Event event = fs::audit_event(caller, "access");
  event.upstream = section;
  event.details.push_back({"reason", std::string(reason)});
  event.result = fs::audit_result(fs::Failure::kAccessDenied);
  rpc::audit::record(std::move(event));
}

}  // namespace

io::Task<rpc::Status> Forwarder::forward(rpc::Call& call, Protocol protocol) {
  const bool may_wait = call.connection().transport() == rpc::Transport::kUdp ||
                        policy_.current()->clients.names != nullptr;
  auto forwarding = may_wait ? wait_and_forward(call, protocol) : admit_and_forward(call, protocol);
  if (!rpc::audit::is_on()) return forwarding;
  return audit_when_done(call, std::move(forwarding));
}

io::Task<rpc::Status> Forwarder::audit_when_done(rpc::Call& call,
                                                 io::Task<rpc::Status> forwarding) const {
  const rpc::Status status = co_await forwarding;
  audit_changes(call, status, upstream_.settings.section);
  co_return status;
}

io::Task<rpc::Status> Forwarder::wait_and_forward(rpc::Call& call, Protocol protocol) {
  rpc::Connection& client = call.connection();
  io::Timer limit([&client] { client.close("the upstream did not answer its datagram in time"); });
  if (client.transport() == rpc::Transport::kUdp) limit.start(upstream_.settings.timeouts.datagram);
  // A stranger is refused at once. For others, the proxy has no answer that means "try again".
  while (!client.is_stranger() && !client.is_closed() &&
         access::awaits_name(access::caller_of(call), *policy_.current())) {
    const std::shared_ptr<access::ClientNames> names = policy_.current()->clients.names;
    co_await names->wait_for(client.peer());
    if (!names->find(client.peer())) co_await client.cancellation().changed.wait(kNamePause);
  }
  const rpc::Status status = co_await admit_and_forward(call, protocol);
  co_return status;
}

io::Task<rpc::Status> Forwarder::admit_and_forward(rpc::Call& call, Protocol protocol) {
  rpc::Connection& client = call.connection();
  if (client.is_closed()) co_return rpc::Status::kDisconnect;
  const access::Caller caller = access::caller_of(call);
  const auto admitted = admit(call.header, caller, *policy_.current());
  if (!admitted) {
    io::log(io::LogLevel::kWarning, "refused a call from {}: {} in [{}]", client.peer().text(),
            admitted.error(), upstream_.settings.section);
    counters_.refused_calls.add();
    audit_refusal(caller, upstream_.settings.section, admitted.error());
    co_return rpc::Status::kAuthTooWeak;
  }
  const Policy& policy = **admitted;  // Valid until the co_await.
  if (const auto refusal = policy.read_only ? refuse_change(call) : std::nullopt) {
    call.note_refusal();
    counters_.refused_changes.add();
    co_return *refusal;
  }

  UpstreamConnection* connection = find(client, protocol);
  std::shared_ptr<UpstreamConnection> opened;
  if (connection == nullptr || connection->is_ending()) {
    if (upstream_.loops->is_own(client.peer(), client.local())) {
      io::log(io::LogLevel::kError,
              "the upstream at {} is this proxy itself; correct address or mount_port in [{}]",
              client.local().text(), upstream_.settings.section);
      co_return rpc::Status::kSystemError;
    }
    opened = open(client, protocol);
    connection = opened.get();
  }

  const OutgoingCall outgoing(call, caller, policy.identities, scratch_);
  if (outgoing.is_squashed()) counters_.squashed_calls.add();
  // The proxy cannot sign a reply, and a chunk could hide what a call says.
  const bool may_use_cache = upstream_.blocks.is_on() && protocol == Protocol::kNfs &&
                             call.header.flavor != rpc::AuthFlavor::kGss &&
                             call.message.bulk.empty();
  std::optional<Trust> trust;
  if (may_use_cache && policy.read_only && call.header.procedure.version == 3 &&
      upstream_.answers.is_on()) {
    trust.emplace(upstream_.answers, upstream_.blocks, call, policy.identities, scratch_);
  }
  Passage passage{call,
                  *connection,
                  outgoing,
                  policy.read_only,
                  trust ? &*trust : nullptr,
                  plan_call(call.header, call.message.xdr)};
  std::optional<ReadCall> read;
  if (may_use_cache) read = ReadCall::of(call.header.procedure, leading_arguments(call));
  auto passing = read ? read_through_cache(passage, *read) : screen_and_send(passage);
  const rpc::Status status = co_await passing;
  co_return status;
}

io::Task<rpc::Status> Forwarder::read_through_cache(Passage& passage, ReadCall read) {
  const auto held = passage.connection.shared_from_this();
  CachedRead cached(upstream_.blocks, passage.trust, *held, passage.call, passage.outgoing, read);
  const rpc::Status status = co_await cached.run();
  if (cached.was_answered_on_trust()) counters_.trusted_answers.add();
  co_return status;
}

io::Task<rpc::Status> Forwarder::screen_and_send(Passage& passage) {
  rpc::Call& call = passage.call;
  CallPlan& plan = passage.plan;
  if (passage.trust != nullptr && passage.trust->is_about_metadata()) {
    if (passage.trust->answer_metadata()) {
      counters_.trusted_answers.add();
      co_return rpc::Status::kSuccess;
    }
    plan.shape = ReplyShape::kSmall;
    plan.is_edited = true;
  }
  const bool is_compound = plan.shape == ReplyShape::kCompound;
  const bool hides_rights =
      passage.is_read_only && !plan.sealed && (is_compound || call.header.procedure == kAccess3);
  if (hides_rights && !is_compound) plan.shape = ReplyShape::kSmall;
  // A datagram's reply can have no bulk item.
  if (call.connection().transport() == rpc::Transport::kUdp) {
    plan.shape = ReplyShape::kSmall;
    plan.is_edited = true;
  }

  const Bans bans{.changes = passage.is_read_only,
                  .read_plus = plan.has_read_plus && upstream_.blocks.is_on() &&
                               call.header.flavor != rpc::AuthFlavor::kGss};
  std::optional<ScreenedCompound> cut;
  if (is_compound && (bans.changes || bans.read_plus))
    cut = ScreenedCompound::of(leading_arguments(call), bans);
  if (cut && cut->refuses_a_change()) counters_.refused_changes.add();
  plan.is_edited |= hides_rights || cut;
  if (passage.is_read_only) plan.changed_file = {};

  forget_changed_file(plan);
  const rpc::Message message =
      cut ? passage.outgoing.with_arguments(cut->arguments()) : passage.outgoing.message();
  const rpc::Status status = co_await passage.connection.forward(call, message, plan);
  forget_changed_file(plan);
  if (status != rpc::Status::kSuccess) co_return status;

  if (plan.may_be_part_of_mount) upstream_.mounts.see_compound(call);
  if (call.header.procedure.program == kMountProgram) upstream_.mounts.see_mount_call(call);
  if (plan.states_limits) limit_transfer_sizes(call.reply, plan.shape);
  if (hides_rights) withhold_write_access(call.reply, plan.shape);
  if (cut) cut->complete(call.reply);
  if (passage.trust != nullptr) passage.trust->learn_from_reply();
  co_return status;
}

// The version would show the change too, but some upstreams move it late.
void Forwarder::forget_changed_file(const CallPlan& plan) {
  if (plan.changed_file.empty() || !upstream_.blocks.is_on()) return;
  for (const uint32_t version : {3, 4}) upstream_.blocks.forget({version, plan.changed_file});
}

bool Forwarder::allows(const rpc::Call& call) {
  const access::Caller caller = access::caller_of(call);
  const Policy& policy = *policy_.current();
  // One whose name is still being looked up may yet be let in, and must not then run twice.
  return admit(call.header, caller, policy).ok() ||
         (!call.connection().is_stranger() && access::awaits_name(caller, policy));
}

UpstreamConnection* Forwarder::find(const rpc::Connection& client, Protocol protocol) {
  const ByClient& connections = connections_for(protocol);
  const auto found = connections.find(client.id());
  return found == connections.end() ? nullptr : found->second.get();
}

std::shared_ptr<UpstreamConnection> Forwarder::open(rpc::Connection& client, Protocol protocol) {
  auto connection = std::make_shared<UpstreamConnection>(upstream_, counters_, protocol, client);
  connections_for(protocol)[client.id()] = connection;
  connection->run([this, &client, protocol](UpstreamConnection& ended) {
    if (find(client, protocol) == &ended) connections_for(protocol).erase(client.id());
  });
  return connection;
}

}  // namespace nfs::proxy
