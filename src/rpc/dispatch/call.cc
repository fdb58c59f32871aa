#include "rpc/dispatch/call.h"

#include "rpc/dispatch/endpoint.h"

namespace rpc {

io::Task<rdmapool::Slice> Call::reserve(size_t bytes) {
  Connection& owner = connection();
  rdmapool::Slice at_once = try_reserve(bytes);
  if (at_once || owner.is_stranger() || !reply_reservations_.empty()) co_return at_once;

  io::Timer limit([&owner] { owner.close_as_stalled("a call could not get a second buffer"); });
  if (has_pooled_arguments()) limit.start(owner.endpoint().settings().stall_timeout);
  Reservation reservation =
      co_await owner.account().reserve(bytes, MemoryKind::kData, owner.cancellation());
  co_return keep(std::move(reservation), bytes);
}

rdmapool::Slice Call::try_reserve(size_t bytes) {
  if (connection().is_stranger()) return {};
  return keep(connection().account().try_reserve(bytes, MemoryKind::kData), bytes);
}

rdmapool::Slice Call::keep(Reservation reservation, size_t bytes) {
  if (!reservation) return {};
  return part_of(reply_reservations_.emplace_back(std::move(reservation)).memory(), 0, bytes);
}

io::Task<bool> Call::reserve_arguments(size_t bytes, MemoryKind kind) {
  if (connection().is_stranger()) co_return false;
  argument_reservation_ =
      co_await connection().account().reserve(bytes, kind, connection().cancellation());
  co_return has_pooled_arguments();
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
  reply_reservations_.clear();
  room.write_chunk_bytes.clear();
  room.stream_bytes = kMaxMessageBytes;
  user.reset();
  security_context.reset();
  connection_.reset();
}

}  // namespace rpc
