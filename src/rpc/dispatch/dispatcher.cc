#include "rpc/dispatch/dispatcher.h"

namespace rpc {
namespace {

// Deals with any other message.
bool is_call(const Message& message, Connection& connection) {
  const std::optional<Direction> direction = direction_of(message.xdr);
  if (direction == Direction::kCall) return true;
  if (direction == Direction::kReply && message.bulk.empty()) {
    connection.on_callback_reply(message.xdr);
  } else {
    connection.close_for_violation("it sent something that is not an RPC message");
  }
  return false;
}

Status decode_rpc_header(Call& call) {
  const Status status = decode_call(call.message.xdr, call.header);
  // An item inside the header would show a forwarder's upstream other credentials than these.
  const bool has_item_inside = status == Status::kSuccess && !call.message.bulk.empty() &&
                               call.message.bulk.front().position < call.header.size;
  return has_item_inside ? Status::kGarbageArguments : status;
}

// `verified` is null unless an authenticator has accepted the call, and so can sign the refusal.
void refuse(Call& call, Status status, VersionRange supported, Authenticator* verified) {
  call.reply.clear();
  if (verified != nullptr) return verified->begin_reply(call, status, supported);
  encode_reply(call.reply, call.header.xid, status, supported);
}

// False if nothing is to be sent.
bool finish_reply(Call& call, Status status, VersionRange supported, Authenticator* verified) {
  Connection& connection = call.connection();
  if (status == Status::kDisconnect) connection.close("a call could not be answered");
  if (status == Status::kNoReply || connection.is_closed()) return false;
  if (status != Status::kSuccess) refuse(call, status, supported, verified);
  if (call.charge_reply(call.reply.large_storage_bytes())) return true;
  connection.close_as_stalled("its unread replies leave no room for one so large");
  return false;
}

// A stranger's calls are refused, unless a reload has let its host in since it connected.
bool may_have_changed_something(const Call& call) {
  const Connection& client = call.connection();
  return !call.was_refused() &&
         (!client.is_stranger() || client.service().admits(client.peer(), client.local()));
}

}  // namespace

io::Task<bool> Dispatcher::serve(Call& call) {
  Connection& connection = call.connection();
  if (!is_call(call.message, connection)) co_return false;
  connection.count_call();
  const Service& service = connection.service();

  Status status = decode_rpc_header(call);
  Authenticator* authenticator =
      status == Status::kSuccess ? service.authenticator_for(call.header) : nullptr;
  if (authenticator != nullptr) status = authenticator->verify(call);
  Authenticator* const verified = status == Status::kSuccess ? authenticator : nullptr;
  load_.begin(call.activity, connection.load_rows(),
              call.user ? std::optional(call.user->uid) : std::nullopt, call.message.whole_size());

  Outcome outcome;
  ProgramSearch search(call.header.procedure);
  if (status == Status::kSuccess) {
    CountedProgram* const program = service.find(search);
    if (program == nullptr) {
      status = search.refusal();
    } else if (verified == nullptr) {
      status = Status::kAuthTooWeak;
    } else {
      status = co_await run(call, *program, *verified, outcome);
    }
  }

  const bool has_reply = finish_reply(call, status, search.supported(), verified);
  load_.end(call.activity, outcome.elapsed, has_reply ? call.reply.message().whole_size() : 0,
            outcome.has_error || (status != Status::kSuccess && status != Status::kNoReply));
  co_return has_reply;
}

io::Task<Status> Dispatcher::run(Call& call, CountedProgram& counted, Authenticator& authenticator,
                                 Outcome& outcome) {
  const uint32_t procedure = call.header.procedure.number;
  const bool is_counted = procedure < counted.procedures.size();
  if (is_counted) call.activity.note_operation(counted.info.procedure_names[procedure]);
  Status status = Status::kSuccess;
  if (call.security_context) status = co_await authenticator.unwrap(call);
  if (status != Status::kSuccess) co_return status;
  authenticator.begin_reply(call, status, {});
  const size_t results_position = call.reply.size();
  if (counted.program->has_small_reply(call)) call.charge_reply(0);

  ReplyCache::Claim claim;
  auto found = ReplyCache::Found::kNothing;
  if (counted.program->needs_reply_cache(call)) {
    const uint32_t group = counted.program->reply_cache_group(call);
    found = co_await reply_cache_.begin(call, group, claim);
  }
  if (found == ReplyCache::Found::kRunning) co_return Status::kNoReply;

  if (found == ReplyCache::Found::kResults) {
    counters_.replayed_replies.add();
    outcome.elapsed = io::Clock::now() - call.activity.began();
  } else {
    status = co_await counted.program->handle(call);
    if (status == Status::kSuccess && may_have_changed_something(call)) {
      claim.keep(call.reply, results_position);
    }
    outcome.elapsed = io::Clock::now() - call.activity.began();
    if (is_counted) counted.procedures[procedure].record(outcome.elapsed);
    if (status == Status::kSuccess && !counted.operations.empty()) {
      counted.program->count_operations(call, outcome.elapsed, counted.operations);
    }
  }
  outcome.has_error =
      status == Status::kSuccess &&
      counted.program->reports_error(call, call.reply.xdr().subspan(results_position));

  if (status == Status::kSuccess && call.security_context) {
    status = co_await authenticator.wrap(call, results_position);
  }
  co_return status;
}

}  // namespace rpc
