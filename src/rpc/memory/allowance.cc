#include "rpc/memory/allowance.h"

namespace rpc {

Allowance::Turn::Turn(Allowance& allowance) : Waiter(allowance.mutex_), allowance_(allowance) {
  const std::lock_guard lock(allowance_.mutex_);
  allowance_.turns_.push(*this);
  ++allowance_.waiting_;
}

Allowance::Turn::~Turn() {
  const std::lock_guard lock(allowance_.mutex_);
  allowance_.turns_.remove(*this);
  --allowance_.waiting_;
  allowance_.turns_.wake_first();
}

bool Allowance::Turn::is_first() {
  const std::lock_guard lock(allowance_.mutex_);
  return allowance_.turns_.is_first(*this);
}

io::Task<bool> Allowance::Turn::charge(size_t bytes, Cancellation& cancellation,
                                       io::Duration patience) {
  const io::Condition::Subscription subscription(cancellation.changed, wakeup());
  bool in_time = true;
  io::Timer deadline([this, &in_time] {
    in_time = false;
    wakeup().notify();
  });
  deadline.start(patience);
  while (!is_first() || !allowance_.add(bytes)) {
    if (cancellation.cancelled || !in_time) co_return false;
    co_await wait();
  }
  co_return true;
}

bool Allowance::add(size_t bytes) {
  const size_t limit = limit_bytes_.load(std::memory_order_relaxed);
  size_t held = held_bytes_.load();
  do {
    if (held > 0 && held + bytes > limit) return false;
  } while (!held_bytes_.compare_exchange_weak(held, held + bytes));
  return true;
}

void Allowance::refund(size_t bytes) {
  held_bytes_ -= bytes;
  if (waiting_.load() == 0) return;
  const std::lock_guard lock(mutex_);
  turns_.wake_first();
}

}  // namespace rpc
