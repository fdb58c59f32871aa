#include "nfs/v4/clients/callbacks.h"

#include <sodium.h>

namespace nfs::v4 {
namespace {

constexpr uint32_t kCallbackVersion = 1;
constexpr uint32_t kCallbackCompound = 1;
constexpr uint32_t kRecallOperation = 4;
constexpr uint32_t kSequenceOperation = 11;
constexpr uint32_t kNotifyLockOperation = 13;

constexpr auto kCallbackTimeout = std::chrono::seconds(5);

// A place in the line for the client's one callback slot.
class CallbackTurn : public io::Waiter<> {
 public:
  explicit CallbackTurn(Client& client) : Waiter(client.mutex()), client_(client) {
    client_.lock()->callback_turns.push(*this);
  }
  ~CallbackTurn() {
    const Client::Locked state = client_.lock();
    const bool was_first = state->callback_turns.is_first(*this);
    state->callback_turns.remove(*this);
    if (was_first) state->callback_turns.wake_first();
  }

  bool has_come() { return client_.lock()->callback_turns.is_first(*this); }

 private:
  Client& client_;
};

rpc::CallbackChannel::Record encode_callback(const Session& session, rpc::Bytes operation) {
  const CallbackTerms& terms = session.callback_terms;
  std::optional<rpc::AuthSys> credentials = terms.credentials;
  if (credentials) credentials->machine = terms.machine;

  rpc::XdrWriter out;
  rpc::encode_call(out, randombytes_random(), {terms.program, kCallbackVersion, kCallbackCompound},
                   credentials ? &*credentials : nullptr);
  out.string("");  // The tag.
  out.u32(session.terms.minor_version);
  out.u32(0);  // callback_ident, which only 4.0 uses.
  out.u32(2);
  out.u32(kSequenceOperation);
  session.terms.id.encode(out);
  out.u32(session.callback_sequence);
  out.u32(0);          // The slot,
  out.u32(0);          // which is the highest.
  out.boolean(false);  // The reply need not be kept.
  out.u32(0);          // No referring calls: a recall that overtakes its OPEN is sent again.
  out.fixed(operation);
  return out.message().flatten();
}

// Keeps the slot in step with the client's.
bool take_callback_reply(Session& session, rpc::Bytes reply) {
  rpc::XdrReader in(reply);
  if (rpc::decode_reply(in) != rpc::Status::kSuccess) return false;
  const Status overall{in.u32()};
  in.opaque(kMaxOwnerBytes);
  in.u32();
  const bool has_sequence = in.u32() == kSequenceOperation;
  const Status of_sequence{in.u32()};
  if (!in.ok() || !has_sequence) return false;

  // The last two: it had taken an earlier call whose reply was lost.
  if (of_sequence == Status::kOk || of_sequence == Status::kRetryUncached ||
      of_sequence == Status::kFalseRetry) {
    ++session.callback_sequence;
  } else if (of_sequence == Status::kMisordered || of_sequence == Status::kBadSlot) {
    session.has_callback_fault = true;
  }
  return overall == Status::kOk;
}

io::Task<bool> send_callback(Client& client, const rpc::XdrWriter& operation) {
  CallbackTurn turn(client);
  if (!turn.has_come()) co_await turn.wait(kCallbackTimeout);
  if (!turn.has_come()) co_return false;

  std::shared_ptr<Session> session;
  std::shared_ptr<rpc::CallbackChannel> channel;
  rpc::CallbackChannel::Record message;
  {
    const Client::Locked state = client.lock();
    session = state->callable_session();
    if (!session) co_return false;
    channel = session->backchannel();
    message = encode_callback(*session, operation.xdr());
  }
  const rpc::CallbackOptions options{.timeout = kCallbackTimeout};
  auto calling = channel->call(std::move(message), options);
  const auto reply = co_await calling;
  if (!reply) co_return false;
  const Client::Locked state = client.lock();
  co_return take_callback_reply(*session, *reply);
}

}  // namespace

io::Task<bool> send_recall(ClientRef client, Stateid delegation, fs::Handle file) {
  rpc::XdrWriter operation;
  operation.u32(kRecallOperation);
  delegation.encode(operation);
  operation.boolean(false);  // No hint of a truncation.
  operation.opaque(file.bytes());
  const bool taken = co_await send_callback(*client, operation);
  co_return taken;
}

io::Task<bool> send_lock_notice(ClientRef client, std::string owner, fs::Handle file) {
  rpc::XdrWriter operation;
  operation.u32(kNotifyLockOperation);
  operation.opaque(file.bytes());
  operation.u64(static_cast<uint64_t>(client->id));
  operation.string(owner);
  const bool taken = co_await send_callback(*client, operation);
  co_return taken;
}

}  // namespace nfs::v4
