// One RPC call, its reply, and the memory that they hold.
#pragma once

#include <memory>
#include <vector>

#include "rpc/auth/authenticator.h"
#include "rpc/dispatch/connection.h"
#include "rpc/memory/budget.h"
#include "rpc/memory/reservation.h"

namespace rpc {

// Threads: only the connection's loop.
// Ownership: the transport's. `message` is valid until the program's handler ends. The reply holds
// the slices of its bulk items until they have been sent; they may come from anywhere in the pool.
class Call : public Envelope {
 public:
  // What a transport charges to the client before it serves a call: enough for a large reply, so
  // that a call never waits for the heap again.
  static constexpr size_t kFirstChargeBytes = HeapBudget::kCallBytes + XdrWriter::kSharedBlockBytes;

  Connection& connection() const { return *connection_; }

  XdrReader arguments() const { return XdrReader(message, header.size); }

  // Gets pool memory for all of the reply's bulk data, charged to the client until the call ends.
  // Only a call's first reservation waits its turn when the pool is full, so add up what is needed.
  // False if there will be none: answer Status::kDisconnect.
  io::Task<bool> reserve(size_t bytes);
  // For what could not be foreseen. False if it would have to wait.
  bool try_reserve(size_t bytes);
  // What was last reserved, to divide with part_of(). The reference lasts until the next
  // reservation, and the memory until the call ends.
  const rdmapool::Slice& reply_memory() const { return reply_reservation_.memory(); }

  // For a reply that borrows a cache's buffers. False if the client has no room for them now.
  bool try_charge(size_t footprint_bytes);
  // Undoes those three, so that the call may wait again. The reply must hold none of the memory.
  void release_reply_memory();

  // Calls that wait for memory while they hold some could all wait for each other, so reserve()
  // then closes the connection after the stall timeout.
  bool has_pooled_arguments() const { return static_cast<bool>(argument_reservation_); }

  // Says that the call was turned away before it changed anything. The reply cache then does not
  // keep its results, which could only push out those that matter.
  void note_refusal() { was_refused_ = true; }
  bool was_refused() const { return was_refused_; }

  // The rest is for transports and the dispatcher.

  void begin(std::shared_ptr<Connection> connection) { connection_ = std::move(connection); }
  // `charge` is of kFirstChargeBytes, and whatever the transport itself holds for the call.
  void hold(HeapCharge charge);
  // Sets the reply's part of the charge. False if it is to grow, and the client has no room.
  bool charge_reply(size_t bytes);
  // Pool memory for the call's own bytes. False if the connection closed first.
  io::Task<bool> reserve_arguments(size_t bytes, MemoryKind kind);
  // False if it would have to wait.
  bool try_reserve_arguments(size_t bytes, MemoryKind kind);
  const rdmapool::Slice& argument_memory() const { return argument_reservation_.memory(); }
  void release_arguments();
  // Makes it ready for another begin(), keeping its storage.
  void reset();

  BulkList argument_items;        // Storage for message.bulk.
  mutable CallActivity activity;  // Noting it changes nothing that the call does.

 private:
  std::shared_ptr<Connection> connection_;
  HeapCharge heap_charge_;
  size_t charged_reply_bytes_ = 0;
  bool was_refused_ = false;
  Reservation argument_reservation_;
  Reservation reply_reservation_;
  std::vector<Reservation> earlier_reservations_;
};

}  // namespace rpc
