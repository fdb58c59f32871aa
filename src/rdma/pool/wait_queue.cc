#include "rdma/pool/wait_queue.h"

#include "rdma/pool/pool_allocator.h"

namespace rdmapool {
namespace detail {
namespace {

[[gnu::tls_model("initial-exec")]] __thread WaitQueue* being_delivered = nullptr;

}  // namespace

void WaitQueue::push(Waiter& waiter) noexcept {
  waiter.place_in_pool_.next = nullptr;
  waiter.place_in_pool_.previous = last_;
  (last_ != nullptr ? last_->place_in_pool_.next : first_) = &waiter;
  last_ = &waiter;
  ++size_;
}

void WaitQueue::erase(Waiter& waiter) noexcept {
  const Waiter::Place& place = waiter.place_in_pool_;
  (place.previous != nullptr ? place.previous->place_in_pool_.next : first_) = place.next;
  (place.next != nullptr ? place.next->place_in_pool_.previous : last_) = place.previous;
  --size_;
}

Waiter& WaitQueue::pop() noexcept {
  Waiter& waiter = front();
  erase(waiter);
  return waiter;
}

void WaitQueue::deliver_all() noexcept {
  // An on_ready that frees its buffer makes the next waiter ready. The outermost call delivers
  // those too, or a long queue would overflow the stack.
  if (being_delivered != nullptr) {
    while (!empty()) being_delivered->push(pop());
    return;
  }
  being_delivered = this;
  while (!empty()) pop().deliver();
  being_delivered = nullptr;
}

}  // namespace detail

void Waiter::deliver() noexcept {
  Place& place = place_in_pool_;
  if (place.refusal) return on_ready(*std::exchange(place.refusal, std::nullopt));
  detail::hand_over(place.granted, place.bytes, place.options);
  on_ready(Buffer(place.granted, place.bytes));
}

}  // namespace rdmapool
