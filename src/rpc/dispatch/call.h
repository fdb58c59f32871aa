// One RPC call, its reply, and the pool memory that they hold.
#pragma once

#include <memory>
#include <vector>

#include "rpc/auth/authenticator.h"
#include "rpc/dispatch/connection.h"
#include "rpc/memory/reservation.h"

namespace rpc {

// Threads: only the connection's loop.
// Ownership: the transport's. `message` is valid until the program's handler ends. The reply holds
// the slices of its bulk items until they have been sent; they may come from anywhere in the pool.
class Call : public Envelope {
 public:
  Connection& connection() const { return *connection_; }

  XdrReader arguments() const { return XdrReader(message, header.size); }

  // Pool memory for all of the reply's bulk data, charged to the client until the call ends. Only
  // a call's first reservation waits its turn when the pool is full, so add up what is needed, and
  // divide it with part_of(). Empty if there will be none: answer Status::kDisconnect.
  io::Task<rdmapool::Slice> reserve(size_t bytes);
  // For what could not be foreseen. Empty if it would have to wait.
  rdmapool::Slice try_reserve(size_t bytes);

  // Calls that wait for memory while they hold some could all wait for each other, so reserve()
  // then closes the connection after the stall timeout.
  bool has_pooled_arguments() const { return static_cast<bool>(argument_reservation_); }

  // The rest is for transports.

  void begin(std::shared_ptr<Connection> connection) { connection_ = std::move(connection); }
  // Pool memory for the call's own bytes. False if the connection closed first.
  io::Task<bool> reserve_arguments(size_t bytes, MemoryKind kind);
  const rdmapool::Slice& argument_memory() const { return argument_reservation_.memory(); }
  void release_arguments();
  // Makes it ready for another begin(), keeping its storage.
  void reset();

  BulkList argument_items;  // Storage for message.bulk.

 private:
  rdmapool::Slice keep(Reservation reservation, size_t bytes);

  std::shared_ptr<Connection> connection_;
  Reservation argument_reservation_;
  std::vector<Reservation> reply_reservations_;
};

}  // namespace rpc
