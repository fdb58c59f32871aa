#include "rpc/memory/client_account.h"

#include <algorithm>

#include "rpc/memory/memory.h"

namespace rpc {

void Reservation::release() {
  const std::shared_ptr<ClientAccount> account = std::move(account_);
  const size_t bytes = memory_.size();
  memory_.reset();
  account->memory_.count_released(bytes);
  account->refund(bytes);
}

// A place in a client's own queue.
class ClientAccount::Turn : public io::Waiter<> {
 public:
  explicit Turn(ClientAccount& account) : Waiter(account.mutex_), account_(account) {
    const std::lock_guard lock(account_.mutex_);
    account_.turns_.push(*this);
    ++account_.waiting_;
  }

  ~Turn() {
    const std::lock_guard lock(account_.mutex_);
    account_.turns_.remove(*this);
    --account_.waiting_;
    account_.turns_.wake_first();
  }

  bool is_first() {
    const std::lock_guard lock(account_.mutex_);
    return account_.turns_.is_first(*this);
  }

 private:
  ClientAccount& account_;
};

ClientAccount::~ClientAccount() { memory_.forget_account(address_); }

bool ClientAccount::charge(size_t bytes) {
  bytes = memory_.footprint(bytes);
  const size_t limit = memory_.client_limit_bytes();
  size_t held = held_bytes_.load();
  do {
    if (held > 0 && held + bytes > limit) return false;
  } while (!held_bytes_.compare_exchange_weak(held, held + bytes));
  return true;
}

void ClientAccount::refund(size_t bytes) {
  held_bytes_ -= memory_.footprint(bytes);
  if (waiting_.load() == 0) return;
  const std::lock_guard lock(mutex_);
  turns_.wake_first();
}

Reservation ClientAccount::try_reserve(size_t bytes, MemoryKind kind) {
  bytes = std::max<size_t>(bytes, 1);
  if (is_waiting() || !charge(bytes)) return {};
  auto buffer = memory_.supply_.try_take(bytes, kind);
  if (!buffer) {
    refund(bytes);
    return {};
  }
  memory_.count_reserved(bytes);
  return {std::move(*buffer), shared_from_this()};
}

io::Task<Reservation> ClientAccount::reserve(size_t bytes, MemoryKind kind,
                                             Cancellation& cancellation) {
  bytes = std::max<size_t>(bytes, 1);
  if (Reservation at_once = try_reserve(bytes, kind)) co_return at_once;

  memory_.count_wait();
  Turn turn(*this);
  const io::Condition::Subscription subscription(cancellation.changed, turn.wakeup());
  while (!turn.is_first() || !charge(bytes)) {
    if (cancellation.cancelled) co_return Reservation();
    co_await turn.wait();
  }
  auto buffer = co_await memory_.supply_.take(bytes, kind, cancellation);
  if (!buffer) {
    refund(bytes);
    co_return Reservation();
  }
  memory_.count_reserved(bytes);
  co_return Reservation(std::move(*buffer), shared_from_this());
}

}  // namespace rpc
