#pragma once

#include <rdmapool/pool.h>

namespace rdmapool::detail {

// A first-in first-out list, linked through the waiters themselves.
class WaitQueue {
 public:
  bool empty() const noexcept { return first_ == nullptr; }
  size_t size() const noexcept { return size_; }
  Waiter& front() const noexcept { return *first_; }

  // Whether this queue's first waiter came before the other's. Tickets wrap.
  bool is_ahead_of(const WaitQueue& other) const noexcept {
    return static_cast<int32_t>(front_ticket() - other.front_ticket()) < 0;
  }
  uint32_t front_ticket() const noexcept { return first_->place_in_pool_.ticket; }

  void push(Waiter& waiter) noexcept;
  void erase(Waiter& waiter) noexcept;
  Waiter& pop() noexcept;

  // Empties the queue, calling each on_ready. No pool lock may be held.
  void deliver_all() noexcept;

 private:
  Waiter* first_ = nullptr;
  Waiter* last_ = nullptr;
  size_t size_ = 0;
};

}  // namespace rdmapool::detail
