#include "rpc/gss/authenticator.h"

#include "io/log.h"
#include "rpc/audit/trail.h"
#include "rpc/gss/acceptor.h"
#include "rpc/gss/bodies.h"

namespace rpc::gss {
namespace {

// A client of NFSv4 never sends a call again on the same connection (RFC 8881, 2.9.2), and over
// RDMA a call with no reply keeps its credit. Only the others can be ignored, as RFC 2203 asks.
Status answer_to_replay(const Call& call) {
  constexpr uint32_t kLastVersionThatResends = 3;
  const bool resends = call.header.procedure.version <= kLastVersionThatResends &&
                       call.connection().transport() != Transport::kRdma;
  return resends ? Status::kNoReply : Status::kDisconnect;
}

}  // namespace

// What is kept for one call.
struct GssAuthenticator::Exchange {
  static Exchange& of(const Envelope& call) {
    return *static_cast<Exchange*>(call.security_context.get());
  }

  bool has_bodies() const { return credential.security != Security::kKrb5; }
  Bodies bodies() const { return {*context->tokens, credential.security, credential.sequence}; }

  Credential credential;
  io::Clock::time_point arrival = io::Clock::now();
  std::shared_ptr<Context> context;
  UserCache::Answer user;
  std::optional<Acceptance> acceptance;
};

Status GssAuthenticator::verify(Envelope& envelope) {
  Call& call = static_cast<Call&>(envelope);
  if (call.connection().transport() == Transport::kUdp) return Status::kAuthTooWeak;
  const auto credential = decode_credential(call.header);
  if (!credential) return credential.error();
  if (call.connection().is_stranger()) return answer_to_stranger(call, *credential);
  auto exchange = std::make_shared<Exchange>();
  exchange->credential = *credential;
  if (!credential->creates_context()) {
    const Status status = verify_header(call, *exchange);
    if (status != Status::kSuccess) return status;
    call.security = credential->security;
    call.principal = exchange->context->principal_id;
    call.principal_name = exchange->context->principal;
  }
  call.security_context = std::move(exchange);
  return Status::kSuccess;
}

// One with a context from before the server started is likely to be a client whose name is not yet
// known. Any reply would fail its programs, but they wait while it connects again.
Status GssAuthenticator::answer_to_stranger(const Call& call, const Credential& credential) {
  audit::record_refusal(call.connection().peer(), "authenticate", "it is in no client list");
  if (credential.creates_context() || service_.contexts_.find(credential.handle)) {
    return Status::kAuthTooWeak;
  }
  io::log(io::LogLevel::kWarning, "a Kerberos mount of {} waits: it is in the clients of no export",
          call.connection().peer().host_text());
  return Status::kDisconnect;
}

// RFC 2203, 5.3.3.3. Only a call with a good checksum moves the window.
Status GssAuthenticator::verify_header(const Call& call, Exchange& exchange) {
  exchange.context = service_.contexts_.find(exchange.credential.handle);
  if (!exchange.context) {
    ++service_.stale_calls_;
    return Status::kGssCredentialProblem;
  }
  Context& context = *exchange.context;
  const Verifier& verifier = call.header.verifier;
  if (verifier.flavor != AuthFlavor::kGss ||
      !context.tokens->check_mic(call.header.signed_bytes, verifier.body)) {
    note_bad_checksum(call);
    return Status::kGssCredentialProblem;
  }
  if (exchange.arrival >= context.expiry || exchange.credential.sequence >= kMaxSequence) {
    ++service_.stale_calls_;
    service_.contexts_.remove(context);
    return Status::kGssContextProblem;
  }
  if (context.take_sequence(exchange.credential.sequence)) return Status::kSuccess;
  ++service_.replays_;
  io::log(io::LogLevel::kWarning, "refused a Kerberos call from {}: it is a replay, or very late",
          call.connection().peer().host_text());
  return answer_to_replay(call);
}

void GssAuthenticator::note_bad_checksum(const Call& call) {
  ++service_.bad_checksums_;
  audit::record_refusal(call.connection().peer(), "authenticate", "a bad checksum");
  io::log(io::LogLevel::kWarning, "refused a Kerberos call from {}: it is damaged or forged",
          call.connection().peer().host_text());
}

io::Task<Status> GssAuthenticator::unwrap(Envelope& envelope) {
  Call& call = static_cast<Call&>(envelope);
  Exchange& exchange = Exchange::of(call);
  if (exchange.credential.creates_context()) {
    const Status status = co_await create_context(call, exchange);
    co_return status;
  }
  // Clients differ on whether they wrap this call's empty arguments.
  if (exchange.credential.control == Control::kDestroy) {
    service_.contexts_.remove(*exchange.context);
    co_return Status::kSuccess;
  }

  if (exchange.has_bodies()) {
    const Bodies bodies = exchange.bodies();
    auto open = [&] { return bodies.open_arguments(call); };
    bool is_intact = false;
    if (call.message.xdr.size() <= kMaxBytesOnLoop) {
      is_intact = open();
    } else {
      is_intact = co_await io::offload(service_.cipher_threads_, open);
    }
    if (!is_intact) {
      note_bad_checksum(call);
      co_return Status::kGarbageArguments;
    }
    call.room.write_chunk_bytes.clear();
    call.room.stream_bytes -= std::min(call.room.stream_bytes, bodies.overhead_bytes());
  }

  const std::string& principal = exchange.context->principal;
  exchange.user = service_.users_.find(principal, exchange.arrival);
  if (!exchange.user) {
    exchange.user = co_await service_.users_.fetch(principal, service_.user_threads_);
    if (!exchange.user) co_return Status::kDisconnect;
  }
  if (const LocalUser& user = *exchange.user; !user.is_anonymous) {
    call.user = User{user.uid, user.gid, user.groups};
  }
  ++service_.calls_.at(static_cast<size_t>(call.security));
  co_return Status::kSuccess;
}

io::Task<Status> GssAuthenticator::create_context(const Call& call, Exchange& exchange) {
  XdrReader in = call.arguments();
  const Bytes token = in.opaque(kMaxTokenBytes);
  if (!in.ok()) co_return Status::kGarbageArguments;
  exchange.acceptance = refuse_at_sight(exchange.credential.control, token);
  if (!exchange.acceptance) {
    auto accept = [&] { exchange.acceptance = accept_token(service_.keytab(), token); };
    co_await io::offload(service_.ticket_threads_, accept);
  }

  const io::Address& peer = call.connection().peer();
  exchange.context = exchange.acceptance->context;
  if (exchange.context) {
    ++service_.created_contexts_;
    service_.contexts_.add(exchange.context, peer.host());
    io::log(io::LogLevel::kDebug, "{} at {} has set a Kerberos context up",
            exchange.context->principal, peer.host_text());
  } else {
    ++service_.refused_tickets_;
    audit::record_refusal(peer, "authenticate", exchange.acceptance->problem);
    io::log(io::LogLevel::kWarning,
            "refused a Kerberos ticket from {}: {}; `nfs-rdma-proxy doctor` checks this side",
            peer.host_text(), exchange.acceptance->problem);
  }
  co_return Status::kSuccess;
}

// The verifier is a checksum of the call's sequence number, or of a new context's window.
void GssAuthenticator::begin_reply(Envelope& call, Status status, VersionRange supported) {
  const Exchange& exchange = Exchange::of(call);
  std::array<std::byte, Tokens::kMaxMicBytes> mic{};
  Verifier verifier;
  if (exchange.context) {
    std::array<std::byte, 4> number{};
    store_u32(number.data(),
              exchange.acceptance ? SequenceWindow::kSize : exchange.credential.sequence);
    Tokens& tokens = *exchange.context->tokens;
    const MutableBytes token = std::span(mic).first(tokens.mic_bytes());
    const std::array<MutableBytes, 1> runs{number};
    if (tokens.make_mic(runs, token)) verifier = {AuthFlavor::kGss, token};
  }
  encode_reply(call.reply, call.header.xid, status, supported, verifier);
}

io::Task<Status> GssAuthenticator::wrap(Envelope& call, size_t results_position) {
  const Exchange& exchange = Exchange::of(call);
  if (const std::optional<Acceptance>& accepted = exchange.acceptance) {
    encode_creation(call.reply, {accepted->context ? Bytes(accepted->context->handle) : Bytes(),
                                 accepted->major_status, accepted->minor_status,
                                 SequenceWindow::kSize, accepted->token});
    co_return Status::kSuccess;
  }
  if (!exchange.has_bodies()) co_return Status::kSuccess;

  const Bodies bodies = exchange.bodies();
  bodies.lay_out_results(call.reply, results_position, spare_reply_);
  auto seal = [&] { return bodies.seal_results(call.reply, results_position); };
  bool is_sealed = false;
  if (call.reply.message().whole_size() <= kMaxBytesOnLoop) {
    is_sealed = seal();
  } else {
    is_sealed = co_await io::offload(service_.cipher_threads_, seal);
  }
  // The call has run, so no error would be true (RFC 2203, 5.3.3.4).
  co_return is_sealed ? Status::kSuccess : Status::kDisconnect;
}

}  // namespace rpc::gss
