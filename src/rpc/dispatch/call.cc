#include "rpc/dispatch/call.h"

#include "rpc/dispatch/endpoint.h"

namespace rpc {
namespace {

bool lease_holds(const Lease& lease, Bytes data) {
  if (!lease) return false;
  const auto start = reinterpret_cast<uintptr_t>(lease.buffer().data());
  const auto inside = reinterpret_cast<uintptr_t>(data.data());
  return inside >= start && inside + data.size() <= start + lease.buffer().size();
}

}  // namespace

io::Task<std::span<std::byte>> Call::allocate(size_t bytes) {
  Connection& owner = connection();
  if (owner.is_stranger()) co_return std::span<std::byte>();
  Lease lease = owner.account().try_acquire(bytes, Use::kData);
  if (!lease) {
    // Calls that hold memory while they wait could wait for each other for ever.
    io::Timer limit([&owner] { owner.close_as_stalled("a call could not get a second buffer"); });
    if (argument_lease_ || !reply_leases_.empty()) {
      limit.start(owner.endpoint().settings().stall_timeout);
    }
    lease = co_await owner.account().acquire(bytes, Use::kData, owner.cancellation());
    if (!lease) co_return std::span<std::byte>();
  }
  hold(std::move(lease));
  co_return reply_leases_.back().bytes().first(bytes);
}

io::Task<std::span<std::byte>> Call::allocate_arguments(size_t bytes, Use use) {
  if (connection().is_stranger()) co_return std::span<std::byte>();
  argument_lease_ =
      co_await connection().account().acquire(bytes, use, connection().cancellation());
  if (!argument_lease_) co_return std::span<std::byte>();
  co_return argument_lease_.bytes().first(bytes);
}

void Call::release_arguments() {
  message = {};
  argument_lease_ = {};
}

void Call::reset() {
  release_arguments();
  reply_leases_.clear();
  reply.clear();
  room.write_chunk_bytes.clear();
  room.stream_bytes = kMaxMessageBytes;
  connection_.reset();
}

const rdmapool::Buffer* Call::buffer_of(Bytes data) const {
  for (const Lease& lease : reply_leases_) {
    if (lease_holds(lease, data)) return &lease.buffer();
  }
  return lease_holds(argument_lease_, data) ? &argument_lease_.buffer() : nullptr;
}

}  // namespace rpc
