#include "rpc/dispatch/connection_registry.h"

#include <vector>

#include "rpc/dispatch/service_table.h"

namespace rpc {
namespace {

constexpr size_t kConnectionsOfOneMount = 16;  // The most that Linux's nconnect opens.

}  // namespace

bool ConnectionRegistry::has_room_for(const io::Address& peer, Transport transport) const {
  if (draining_ || connection_count_ >= max_connections_) return false;
  if (descriptor_count_ + descriptors_for(transport) > share_.descriptors) return false;
  return !is_in_last_quarter(transport) ||
         memory_.account_of(peer)->connections() < kConnectionsOfOneMount;
}

bool ConnectionRegistry::has_room_for_stranger() const {
  const size_t most =
      std::min(max_connections_, share_.descriptors / descriptors_for(Transport::kTcp));
  return stranger_count_ < std::max<size_t>(most / 8, 1) && !is_in_last_quarter(Transport::kTcp);
}

bool ConnectionRegistry::is_in_last_quarter(Transport transport) const {
  return connection_count_ >= max_connections_ / 4 * 3 ||
         descriptor_count_ >= share_.descriptors / 4 * 3 ||
         (transport == Transport::kRdma && memory_.queues_are_scarce());
}

void ConnectionRegistry::close_if(const std::function<bool(Connection&)>& condition,
                                  std::string_view reason) {
  std::vector<std::shared_ptr<Connection>> chosen;
  for (Connection& connection : connections_) {
    if (!connection.is_closed() && condition(connection)) {
      chosen.push_back(connection.shared_from_this());
    }
  }
  for (const auto& connection : chosen) connection->close(reason);
}

io::Task<> ConnectionRegistry::drain(io::Duration patience) {
  draining_ = true;
  if (calls_in_flight_ > 0) co_await progress_.wait(patience);
  close_if([](Connection&) { return true; }, "the server is stopping");
  while (connection_count_ > 0) co_await progress_.wait();
}

size_t ConnectionRegistry::descriptors_for(const Connection& connection) const {
  return descriptors_of(connection.transport()) +
         std::max(share_.opened_for_each_connection,
                  connection.service().descriptors_for_each_connection);
}

void ConnectionRegistry::on_created(Connection& connection) {
  connections_.push_back(connection);
  ++connection_count_;
  descriptor_count_ += descriptors_for(connection);
}

void ConnectionRegistry::on_destroyed(const Connection& connection) {
  descriptor_count_ -= descriptors_for(connection);
  memory_.note_freed_heap(HeapBudget::kConnectionBytes);
  memory_.note_activity();
  if (--connection_count_ == 0) progress_.notify_all();
}

}  // namespace rpc
