#include "rpc/memory/client_account.h"

#include <algorithm>

#include "io/log.h"
#include "rpc/memory/memory.h"

namespace rpc {

void Reservation::release() {
  const std::shared_ptr<ClientAccount> account = std::move(account_);
  const size_t bytes = memory_.size();
  memory_.reset();
  account->memory_.count_released(bytes);
  account->refund(charged_bytes_);
}

ClientAccount::ClientAccount(Memory& memory, const io::Address& address)
    : memory_(memory),
      address_(address),
      share_(memory.client_limit_bytes_),
      running_heap_(memory.running_heap_, memory.heap_budget_.running_per_client_bytes),
      waiting_heap_(memory.waiting_heap_, memory.heap_budget_.waiting_per_client_bytes) {}

ClientAccount::ClientAccount(std::shared_ptr<ClientAccount> whole,
                             std::shared_ptr<ServiceShare> service)
    : memory_(whole->memory_),
      address_(whole->address_),
      service_(std::move(service)),
      main_(std::move(whole)),
      share_(service_->client_limit_bytes_),
      running_heap_(service_->running_heap_, memory_.heap_budget_.running_per_client_bytes),
      waiting_heap_(memory_.waiting_heap_, 0) {}

ClientAccount::~ClientAccount() { memory_.forget_account(address_, service_.get()); }

void ClientAccount::refund_shares(size_t footprint_bytes) {
  if (service_) service_->calls_.refund(footprint_bytes);
  share_.refund(footprint_bytes);
}

void ClientAccount::refund(size_t footprint_bytes) {
  memory_.all_calls_.refund(footprint_bytes);
  refund_shares(footprint_bytes);
}

bool ClientAccount::try_add(size_t footprint_bytes) {
  if (!share_.try_charge(footprint_bytes)) return false;
  if (service_ && !service_->calls_.try_charge(footprint_bytes)) {
    share_.refund(footprint_bytes);
    return false;
  }
  if (memory_.all_calls_.try_charge(footprint_bytes)) return true;
  refund_shares(footprint_bytes);
  return false;
}

Reservation ClientAccount::try_charge(size_t footprint_bytes) {
  if (!try_add(footprint_bytes)) return {};
  return {rdmapool::Slice(), footprint_bytes, shared_from_this()};
}

Reservation ClientAccount::try_reserve(size_t bytes, MemoryKind kind) {
  bytes = std::max<size_t>(bytes, 1);
  const size_t footprint = memory_.footprint(bytes);
  if (!try_add(footprint)) return {};
  auto buffer = memory_.supply_.try_take(bytes, kind);
  if (!buffer) {
    refund(footprint);
    return {};
  }
  memory_.count_reserved(bytes);
  return {rdmapool::Slice(std::move(*buffer)), footprint, shared_from_this()};
}

io::Task<Reservation> ClientAccount::reserve(size_t bytes, MemoryKind kind,
                                             Cancellation& cancellation) {
  bytes = std::max<size_t>(bytes, 1);
  if (Reservation at_once = try_reserve(bytes, kind)) co_return at_once;

  memory_.count_wait();
  const size_t footprint = memory_.footprint(bytes);
  Allowance::Turn turn(share_);
  const bool within_share = co_await turn.charge(footprint, cancellation, io::kForever);
  if (!within_share) co_return Reservation();
  const bool within_service = co_await charge_service(footprint, cancellation);
  if (!within_service) {
    share_.refund(footprint);
    co_return Reservation();
  }
  const bool within_budget = co_await charge_all_calls(footprint, cancellation);
  if (!within_budget) {
    refund_shares(footprint);
    co_return Reservation();
  }
  auto buffer = co_await memory_.supply_.take(bytes, kind, cancellation);
  if (!buffer) {
    refund(footprint);
    co_return Reservation();
  }
  memory_.count_reserved(bytes);
  co_return Reservation(rdmapool::Slice(std::move(*buffer)), footprint, shared_from_this());
}

io::Task<bool> ClientAccount::charge_service(size_t footprint_bytes, Cancellation& cancellation) {
  if (!service_) co_return true;
  Allowance::Turn turn(service_->calls_);
  const bool charged = co_await turn.charge(footprint_bytes, cancellation, io::kForever);
  co_return charged;
}

io::Task<bool> ClientAccount::charge_all_calls(size_t footprint_bytes, Cancellation& cancellation) {
  Allowance::Turn turn(memory_.all_calls_);
  const bool charged = co_await turn.charge(footprint_bytes, cancellation, kPoolWaitLimit);
  if (!charged && !cancellation.cancelled) io::log(io::LogLevel::kWarning, "{}", kNoRoomInPool);
  co_return charged;
}

}  // namespace rpc
