#include "rpc/dispatch/connection.h"

#include "io/log.h"
#include "rpc/dispatch/endpoint.h"

namespace rpc {
namespace {

ConnectionId next_connection_id() {
  static std::atomic<uint64_t> last = 0;
  return ConnectionId{++last};
}

}  // namespace

Connection::Connection(Endpoint& endpoint, Transport transport, const io::Address& peer,
                       const io::Address& local)
    : endpoint_(endpoint),
      id_(next_connection_id()),
      transport_(transport),
      peer_(peer),
      local_(local),
      account_(endpoint.memory().account_of(peer)) {
  ++account_->connections_;
  endpoint_.on_created(*this);
}

Connection::~Connection() {
  if (!is_closed()) --account_->connections_;
  endpoint_.on_destroyed(*this);
}

void Connection::close(std::string_view reason) {
  if (is_closed()) return;
  const auto self = shared_from_this();  // Programs let go of it below.
  cancellation_.cancelled = true;
  cancellation_.changed.notify_all();
  --account_->connections_;
  if (io::logs(io::LogLevel::kDebug)) {
    io::log(io::LogLevel::kDebug, "closed the connection from {}: {}", peer_.text(), reason);
  }
  on_close();
  endpoint_.on_closed(*this);
}

void Connection::close_as_stalled(std::string_view reason) {
  if (is_closed()) return;
  if (TransportCounters* counters = endpoint_.counters_of(*this)) counters->stalls.add();
  io::log(io::LogLevel::kWarning, "dropping the stalled connection from {}: {}", peer_.text(),
          reason);
  close(reason);
}

void Connection::close_for_violation(std::string_view reason) {
  if (is_closed()) return;
  if (TransportCounters* counters = endpoint_.counters_of(*this)) counters->protocol_errors.add();
  io::log(io::LogLevel::kWarning, "dropping the connection from {}: {}", peer_.text(), reason);
  close(reason);
}

}  // namespace rpc
