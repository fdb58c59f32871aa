// Tasks of any loops that wait, in order, for something that a mutex guards.
#pragma once

#include <mutex>
#include <optional>
#include <variant>

#include "io/list.h"
#include "io/wakeup.h"

namespace io {

template <class Answer>
class WaiterQueue;

// One task's place in a queue. It lives in the task's frame, so waiting allocates nothing.
//
// Threads: the task's loop, which must not hold `mutex` when it calls take_answer() or destroys it.
// Ownership: destroying it leaves the queue, and outwaits a thread that is still waking it.
template <class Answer = std::monostate>
class Waiter : public ListNode {
 public:
  // `mutex` is the one that guards the queue.
  explicit Waiter(std::mutex& mutex) : mutex_(mutex) {}
  ~Waiter() {
    const std::lock_guard lock(mutex_);
    unlink();
  }

  // False if `timeout` passed first. A wake that came before the wait counts.
  Task<bool> wait(Duration timeout = kForever) { return wakeup_.wait(timeout); }
  // For a Condition::Subscription, which lets something else end the wait too.
  Wakeup& wakeup() { return wakeup_; }

  // None unless it was woken by answer_all().
  std::optional<Answer> take_answer() {
    const std::lock_guard lock(mutex_);
    return std::exchange(answer_, std::nullopt);
  }

 private:
  friend class WaiterQueue<Answer>;

  std::mutex& mutex_;
  Wakeup wakeup_;
  std::optional<Answer> answer_;
};

// Threads: any that holds the waiters' mutex, which also guards what they wait for.
template <class Answer = std::monostate>
class WaiterQueue {
 public:
  bool empty() const { return waiters_.empty(); }
  bool is_first(const Waiter<Answer>& waiter) { return !empty() && &waiters_.front() == &waiter; }

  void push(Waiter<Answer>& waiter) { waiters_.push_back(waiter); }
  void remove(Waiter<Answer>& waiter) { waiter.unlink(); }
  // Moves all of `other` to the end of this queue.
  void append(WaiterQueue& other) { waiters_.append(other.waiters_); }

  // The first waiter, if there is one, keeps its place.
  void wake_first() {
    if (!empty()) waiters_.front().wakeup_.notify();
  }

  // Empties the queue, and gives each waiter a copy of `answer`.
  void answer_all(const Answer& answer = {}) {
    while (Waiter<Answer>* waiter = waiters_.pop_front()) {
      waiter->answer_ = answer;
      waiter->wakeup_.notify();
    }
  }

 private:
  List<Waiter<Answer>> waiters_;
};

}  // namespace io
