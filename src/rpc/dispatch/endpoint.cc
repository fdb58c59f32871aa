#include "rpc/dispatch/endpoint.h"

#include <algorithm>

namespace rpc {
namespace {

constexpr auto kPoolTickInterval = std::chrono::milliseconds(250);
constexpr size_t kConnectionsOfOneMount = 16;  // The most that Linux's nconnect opens.

}  // namespace

Endpoint::CallInFlight::CallInFlight(Endpoint& endpoint) : endpoint_(endpoint) {
  ++endpoint_.calls_in_flight_;
}

Endpoint::CallInFlight::~CallInFlight() {
  endpoint_.note_activity();
  if (--endpoint_.calls_in_flight_ == 0) endpoint_.progress_.notify_all();
}

Endpoint::Endpoint(Memory& memory, ReplyCache& reply_cache, EndpointSettings settings)
    : memory_(memory),
      reply_cache_(reply_cache),
      settings_(std::move(settings)),
      pool_timer_([this] { tick_pool(); }) {}

void Endpoint::add(Program& program) {
  const ProgramInfo info = program.info();
  programs_.push_back(
      {&program, info, std::vector<ProcedureCounters>(info.procedure_names.size())});
}

io::Task<> Endpoint::shut_down(io::Duration patience) {
  draining_ = true;
  if (calls_in_flight_ > 0) co_await progress_.wait(patience);
  close_if([](Connection&) { return true; }, "the server is stopping");
  while (connection_count_ > 0) co_await progress_.wait();
  pool_timer_.stop();
}

void Endpoint::close_unadmitted() {
  close_if(
      [this](Connection& connection) { return !admits(connection.peer(), connection.local()); },
      "its host is no longer in a client list");
}

void Endpoint::close_if(const std::function<bool(Connection&)>& condition,
                        std::string_view reason) {
  std::vector<std::shared_ptr<Connection>> chosen;
  for (Connection& connection : connections_) {
    if (condition(connection)) chosen.push_back(connection.shared_from_this());
  }
  for (const auto& connection : chosen) connection->close(reason);
}

bool Endpoint::has_room_for(const io::Address& peer, Transport transport) const {
  if (draining_ || connection_count_ >= settings_.max_connections) return false;
  const bool scarce = connection_count_ >= settings_.max_connections / 4 * 3 ||
                      (transport == Transport::kRdma && memory_.queues_are_scarce());
  return !scarce || memory_.account_of(peer)->connections() < kConnectionsOfOneMount;
}

io::Task<bool> Endpoint::serve(Call& call) {
  Connection& connection = call.connection();
  const std::optional<Direction> direction = direction_of(call.message.xdr);
  if (direction == Direction::kReply && call.message.bulk.empty()) {
    for (const Served& served : programs_) served.program->on_reply(connection, call.message.xdr);
    co_return false;
  }
  if (direction != Direction::kCall) {
    connection.close_for_violation("it sent something that is not an RPC message");
    co_return false;
  }
  connection.count_call();
  if (TransportCounters* counters = counters_of(connection)) counters->calls.add();

  Status status = decode_call(call.message.xdr, call.header);
  // An item inside the header would show a forwarder's upstream other credentials than these.
  if (status == Status::kSuccess && !call.message.bulk.empty() &&
      call.message.bulk.front().position < call.header.size) {
    status = Status::kGarbageArguments;
  }
  VersionRange supported;
  if (status == Status::kSuccess) {
    if (Served* served = find(call.header.procedure, supported)) {
      status = co_await run(call, *served);
    } else {
      status = supported.lowest <= supported.highest ? Status::kVersionMismatch
                                                     : Status::kProgramUnavailable;
    }
  }

  if (status == Status::kDisconnect) connection.close("a call could not be answered");
  if (status == Status::kNoReply || connection.is_closed()) co_return false;
  if (status != Status::kSuccess) {
    call.reply.clear();
    encode_reply(call.reply, call.header.xid, status, supported);
  }
  co_return true;
}

io::Task<Status> Endpoint::run(Call& call, Served& served) {
  if (!served.program->accepts(call.header.flavor)) co_return Status::kAuthTooWeak;
  const auto start = io::Clock::now();

  std::optional<ReplyCache::Claim> claim;
  if (served.program->needs_reply_cache(call)) {
    auto begun = co_await reply_cache_.begin(call);
    if (!begun) {
      if (call.reply.size() == 0) co_return Status::kNoReply;
      counters_.replayed_replies.add();
      co_return Status::kSuccess;
    }
    claim.emplace(std::move(*begun));
  }

  encode_reply(call.reply, call.header.xid, Status::kSuccess);
  const Status status = co_await served.program->handle(call);
  if (claim && status == Status::kSuccess) claim->keep(call.reply.message());
  if (call.header.procedure.number < served.procedures.size()) {
    served.procedures[call.header.procedure.number].record(io::Clock::now() - start);
  }
  co_return status;
}

Endpoint::Served* Endpoint::find(const Procedure& procedure, VersionRange& supported) {
  supported = {UINT32_MAX, 0};
  for (Served& served : programs_) {
    if (served.info.number != procedure.program) continue;
    const VersionRange versions = served.info.versions;
    supported = {std::min(supported.lowest, versions.lowest),
                 std::max(supported.highest, versions.highest)};
    if (procedure.version >= versions.lowest && procedure.version <= versions.highest) {
      return &served;
    }
  }
  return nullptr;
}

void Endpoint::on_created(Connection& connection) {
  connections_.push_back(connection);
  ++connection_count_;
  if (TransportCounters* counters = counters_of(connection)) counters->connections.add();
}

void Endpoint::on_closed(Connection& connection) {
  connection.unlink();
  for (const Served& served : programs_) served.program->on_closed(connection);
}

void Endpoint::on_destroyed(Connection& connection) {
  if (TransportCounters* counters = counters_of(connection)) counters->connections.subtract();
  note_activity();
  if (--connection_count_ == 0) progress_.notify_all();
}

TransportCounters* Endpoint::counters_of(const Connection& connection) {
  if (connection.transport() == Transport::kUdp) return nullptr;
  return connection.transport() == Transport::kTcp ? &counters_.tcp : &counters_.rdma;
}

void Endpoint::note_activity() {
  active_since_tick_ = true;
  if (!pool_timer_.running()) pool_timer_.start(kPoolTickInterval);
}

void Endpoint::tick_pool() {
  const bool more_to_release = memory_.pool().tick();
  if (std::exchange(active_since_tick_, false) || more_to_release) {
    pool_timer_.start(kPoolTickInterval);
  }
}

}  // namespace rpc
