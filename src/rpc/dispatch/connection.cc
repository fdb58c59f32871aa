#include "rpc/dispatch/connection.h"

#include "io/log.h"
#include "rpc/dispatch/callback_channel.h"
#include "rpc/dispatch/endpoint.h"

namespace rpc {
namespace {

ConnectionId next_connection_id() {
  static std::atomic<uint64_t> last = 0;
  return ConnectionId{++last};
}

TransportCounters& counters_of(Counters& all, Transport transport) {
  if (transport == Transport::kUdp) return all.udp;
  return transport == Transport::kTcp ? all.tcp : all.rdma;
}

}  // namespace

Connection::Connection(Endpoint& endpoint, Transport transport, const io::Address& peer,
                       const io::Address& local)
    : endpoint_(endpoint),
      id_(next_connection_id()),
      transport_(transport),
      peer_(peer),
      local_(local),
      service_(endpoint.services_.enter(local)),
      transport_counters_(counters_of(endpoint.counters(), transport)),
      account_(endpoint.memory().account_of(peer, service_.memory_share)) {
  account_->count_opened_connection();
  transport_counters_.connections.add();
  endpoint_.connections_.on_created(*this);
}

Connection::~Connection() {
  if (!is_closed()) {
    account_->count_closed_connection();
    if (callbacks_) callbacks_->on_closed();
  }
  transport_counters_.connections.subtract();
  endpoint_.connections_.on_destroyed(*this);
  endpoint_.services_.leave(service_);
}

std::shared_ptr<CallbackChannel> Connection::callbacks() {
  if (!callbacks_) callbacks_ = std::make_shared<CallbackChannel>(*this);
  return callbacks_;
}

void Connection::on_callback_reply(Bytes reply) {
  if (callbacks_) callbacks_->on_reply(reply);
}

void Connection::find_load_rows() {
  if (was_stranger_ && is_stranger()) return;
  was_stranger_ = is_stranger();
  load_rows_ = endpoint_.load().rows_for(peer_, was_stranger_, service_.upstream_name);
}

void Connection::close(std::string_view reason) {
  if (is_closed()) return;
  const auto self = shared_from_this();  // Programs let go of it below.
  cancellation_.cancelled = true;
  cancellation_.changed.notify_all();
  account_->count_closed_connection();
  if (io::logs(io::LogLevel::kDebug)) {
    io::log(io::LogLevel::kDebug, "closed the connection from {}: {}", peer_.text(), reason);
  }
  on_close();
  if (callbacks_) callbacks_->on_closed();
  for (const auto& counted : service_.programs) counted->program->on_closed(*this);
}

void Connection::close_as_stalled(std::string_view reason) {
  if (is_closed()) return;
  transport_counters_.stalls.add();
  io::log(io::LogLevel::kWarning, "dropping the stalled connection from {}: {}", peer_.text(),
          reason);
  close(reason);
}

void Connection::close_for_violation(std::string_view reason) {
  if (is_closed()) return;
  transport_counters_.protocol_errors.add();
  io::log(io::LogLevel::kWarning, "dropping the connection from {}: {}", peer_.text(), reason);
  close(reason);
}

}  // namespace rpc
