// SEQUENCE, which puts a compound in a session's slot and renews the lease (RFC 8881, 18.46).

#include "nfs/numbers.h"
#include "nfs/v4/operations/handlers.h"

namespace nfs::v4 {
namespace {

constexpr size_t kSequenceResultBytes = 36;
constexpr size_t kFingerprintedBytes = 128;
// Linux sleeps for 15 s after a DELAY from SEQUENCE, so a repeat waits for the first call.
constexpr auto kBusySlotPatience = std::chrono::seconds(15);

constexpr uint32_t kCallbackPathDown = 0x1;
constexpr uint32_t kRecallableStateRevoked = 0x40;
constexpr uint32_t kSessionCallbackPathDown = 0x200;
constexpr uint32_t kBackchannelFault = 0x400;

struct SequenceArguments {
  SessionId session;
  uint32_t sequence = 0;
  uint32_t slot = 0;
  uint32_t highest_slot = 0;
  bool must_keep_reply = false;
};

Fingerprint fingerprint_of(const Compound& compound) {
  const rpc::Bytes rest = compound.call.message.xdr.subspan(compound.in.position());
  const rpc::Bytes first = rest.first(std::min(rest.size(), kFingerprintedBytes));
  return {compound.principal, compound.call.security,
          std::hash<std::string_view>()(rpc::as_text(first))};
}

Status check_limits(const Compound& compound, const SequenceArguments& arguments) {
  const ChannelLimits& limits = compound.session->terms.fore;
  const size_t least_reply_bytes = compound.out.size() + kSequenceResultBytes +
                                   (compound.is_last_operation() ? 0 : 3 * kWordBytes);
  if (compound.operation_count > limits.operations) return Status::kTooManyOperations;
  if (compound.call.message.whole_size() > limits.request_bytes) return Status::kRequestTooBig;
  if (arguments.slot >= limits.slots) return Status::kBadSlot;
  if (least_reply_bytes > limits.reply_bytes) return Status::kReplyTooBig;
  if (arguments.must_keep_reply && least_reply_bytes > limits.cached_reply_bytes) {
    return Status::kReplyTooBigToCache;
  }
  return Status::kOk;
}

uint32_t status_flags_of(const ClientState& state, const Session& session) {
  uint32_t flags = 0;
  if (state.holdings.has_revoked()) flags |= kRecallableStateRevoked;
  if (session.has_callback_fault) flags |= kBackchannelFault;
  if (session.has_lost_backchannel()) {
    flags |= kSessionCallbackPathDown | (state.callable_session() ? 0 : kCallbackPathDown);
  }
  return flags;
}

// kDelay if the slot is busy. `waiter`, if there is one, is then woken when that may have changed.
Status try_sequence(Compound& compound, const SequenceArguments& arguments, io::Waiter<>* waiter) {
  const Client::Locked state = compound.client->lock();
  compound.session = state->session(arguments.session);
  if (!compound.session) return Status::kBadSession;
  const rpc::ConnectionId connection = compound.call.connection().id();
  if (compound.client->who.protects_state && !compound.session->is_bound(connection)) {
    return Status::kConnectionNotBound;
  }
  if (const Status status = check_limits(compound, arguments); status != Status::kOk) return status;

  Session& session = *compound.session;
  switch (session.begin(arguments.slot, arguments.sequence, fingerprint_of(compound))) {
    case Session::Arrival::kMisordered:
      return Status::kMisordered;
    case Session::Arrival::kFalseRepeat:
      return Status::kFalseRetry;
    case Session::Arrival::kSlotIsBusy:
      if (waiter != nullptr) session.wake_when_a_slot_is_free(*waiter);
      return Status::kDelay;
    case Session::Arrival::kRepeat: {
      const rpc::Bytes kept = session.kept_reply(arguments.slot);
      compound.first_reply.assign(kept.begin(), kept.end());
      break;
    }
    case Session::Arrival::kNew:
      compound.slot = {arguments.slot, arguments.must_keep_reply};
      ++state->running_calls;
  }
  session.bind(connection);
  compound.shared.leases.renew(*compound.client, *state, compound.now);

  rpc::XdrWriter& out = compound.out;
  arguments.session.encode(out);
  out.u32(arguments.sequence);
  out.u32(arguments.slot);
  out.u32(session.terms.fore.slots - 1);  // The highest that it may use,
  out.u32(session.terms.fore.slots - 1);  // and the highest that it should.
  out.u32(status_flags_of(*state, session));
  return Status::kOk;
}

Handled wait_for_slot(Compound& compound, const SequenceArguments& arguments) {
  const auto deadline = compound.now + kBusySlotPatience;
  while (compound.now < deadline && !compound.call.connection().is_closed()) {
    io::Waiter<> waiter(compound.client->mutex());
    const io::Condition::Subscription subscription(
        compound.call.connection().cancellation().changed, waiter.wakeup());
    const Status status = try_sequence(compound, arguments, &waiter);
    if (status != Status::kDelay) co_return status;
    co_await waiter.wait(deadline - compound.now);
    compound.now = io::Clock::now();
  }
  co_return Status::kDelay;
}

}  // namespace

Handled handle_sequence(Compound& compound) {
  rpc::XdrReader& in = compound.in;
  const SequenceArguments arguments{SessionId::decode(in), in.u32(), in.u32(), in.u32(),
                                    in.boolean()};
  if (!in.ok()) co_return Status::kBadXdr;
  compound.client = compound.worker.find_client(arguments.session.client);
  if (!compound.client) co_return Status::kBadSession;

  Status status = try_sequence(compound, arguments, nullptr);
  if (status == Status::kDelay) status = co_await wait_for_slot(compound, arguments);
  co_return status;
}

void end_sequence(Compound& compound, size_t results_position) {
  rpc::XdrWriter& out = compound.out;
  if (!compound.first_reply.empty()) {
    out.truncate(results_position);
    out.fixed(compound.first_reply);
  }
  if (!compound.slot) return;

  // File data is copied only if the client insists.
  const rpc::Message results = out.message().with_start_replaced(results_position);
  const bool keeps = results.bulk.empty() || compound.slot->must_keep_reply;
  const Client::Locked state = compound.client->lock();
  compound.session->finish(compound.slot->number, keeps ? &results : nullptr);
  --state->running_calls;
  state->renewed = std::max(state->renewed, compound.now);
}

}  // namespace nfs::v4
