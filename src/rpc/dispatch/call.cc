#include "rpc/dispatch/call.h"

#include "rpc/dispatch/endpoint.h"

namespace rpc {

io::Task<bool> Call::reserve(size_t bytes) {
  if (try_reserve(bytes)) co_return true;
  Connection& owner = connection();
  if (owner.is_stranger() || reply_reservation_) co_return false;

  io::Timer limit([&owner] { owner.close_as_stalled("a call could not get a second buffer"); });
  if (has_pooled_arguments()) limit.start(owner.endpoint().settings().stall_timeout);
  reply_reservation_ =
      co_await owner.account().reserve(bytes, MemoryKind::kData, owner.cancellation());
  co_return static_cast<bool>(reply_reservation_);
}

bool Call::try_reserve(size_t bytes) {
  if (connection().is_stranger()) return false;
  Reservation reservation = connection().account().try_reserve(bytes, MemoryKind::kData);
  if (!reservation) return false;
  if (reply_reservation_) earlier_reservations_.push_back(std::move(reply_reservation_));
  reply_reservation_ = std::move(reservation);
  return true;
}

bool Call::try_charge(size_t footprint_bytes) {
  if (connection().is_stranger()) return false;
  Reservation charge = connection().account().try_charge(footprint_bytes);
  if (!charge) return false;
  earlier_reservations_.push_back(std::move(charge));
  return true;
}

void Call::release_reply_memory() {
  reply_reservation_.reset();
  earlier_reservations_.clear();
}

io::Task<bool> Call::reserve_arguments(size_t bytes, MemoryKind kind) {
  if (connection().is_stranger()) co_return false;
  argument_reservation_ =
      co_await connection().account().reserve(bytes, kind, connection().cancellation());
  co_return has_pooled_arguments();
}

bool Call::try_reserve_arguments(size_t bytes, MemoryKind kind) {
  if (connection().is_stranger()) return false;
  argument_reservation_ = connection().account().try_reserve(bytes, kind);
  return has_pooled_arguments();
}

void Call::hold(HeapCharge charge) {
  heap_charge_ = std::move(charge);
  charged_reply_bytes_ = XdrWriter::kSharedBlockBytes;
}

bool Call::charge_reply(size_t bytes) {
  if (!heap_charge_) return true;
  if (!heap_charge_.resize(heap_charge_.bytes() - charged_reply_bytes_ + bytes)) return false;
  charged_reply_bytes_ = bytes;
  return true;
}

// Slices go before their reservation, so that a client is not refunded what is still in use.
void Call::release_arguments() {
  message = {};
  argument_items.clear();
  argument_reservation_.reset();
}

void Call::reset() {
  reply.clear();
  release_arguments();
  release_reply_memory();
  room.write_chunk_bytes.clear();
  room.stream_bytes = kMaxMessageBytes;
  user.reset();
  security = Security::kSys;
  principal = {};
  principal_name = {};
  security_context.reset();
  was_refused_ = false;
  if (heap_charge_ && connection_->is_closed()) {
    connection_->endpoint().memory().note_freed_heap(heap_charge_.bytes());
  }
  heap_charge_ = {};
  connection_.reset();
}

}  // namespace rpc
