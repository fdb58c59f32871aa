// One worker's connections: how many it takes, and how it lets them go.
#pragma once

#include <functional>

#include "rpc/dispatch/connection.h"
#include "rpc/memory/memory.h"

namespace rpc {

// Descriptors that a connection takes, apart from what its programs open for it.
constexpr size_t descriptors_of(Transport transport) {
  return transport == Transport::kRdma ? 2 : 1;
}

// What one worker's connections may take of the process's descriptors.
struct DescriptorShare {
  size_t descriptors = SIZE_MAX;
  size_t opened_for_each_connection = 0;  // By programs, as a proxy does for its upstream.
};

// Threads: only the worker's loop.
class ConnectionRegistry {
 public:
  ConnectionRegistry(Memory& memory, size_t max_connections, DescriptorShare share)
      : memory_(memory), max_connections_(max_connections), share_(share) {}

  // The last quarter of the connections, of their descriptors and of the queues' memory, is for
  // hosts that have few.
  bool has_room_for(const io::Address& peer, Transport transport) const;
  // All hosts that are in no client list share an eighth, and have none of the last quarter.
  bool has_room_for_stranger() const;
  void on_stranger_came() { ++stranger_count_; }
  void on_stranger_left() { --stranger_count_; }

  void close_if(const std::function<bool(Connection&)>& condition, std::string_view reason);

  // Takes no more calls, gives those in flight `patience` to be answered, closes every
  // connection, and returns when all are gone.
  io::Task<> drain(io::Duration patience);
  bool is_draining() const { return draining_; }

  void on_created(Connection& connection);
  void on_destroyed(const Connection& connection);
  void on_call_begun() { ++calls_in_flight_; }
  void on_call_ended() {
    memory_.note_activity();
    if (--calls_in_flight_ == 0) progress_.notify_all();
  }

 private:
  bool is_in_last_quarter(Transport transport) const;
  size_t descriptors_for(Transport transport) const {
    return descriptors_of(transport) + share_.opened_for_each_connection;
  }
  size_t descriptors_for(const Connection& connection) const;

  Memory& memory_;
  const size_t max_connections_;
  const DescriptorShare share_;
  size_t descriptor_count_ = 0;
  io::List<Connection> connections_;
  size_t connection_count_ = 0;
  size_t stranger_count_ = 0;
  size_t calls_in_flight_ = 0;
  bool draining_ = false;
  io::Condition progress_;
};

}  // namespace rpc
