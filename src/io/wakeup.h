// Ways for a task to wait for something other than a descriptor.
#pragma once

#include "io/loop.h"
#include "io/time.h"
#include "io/watchers.h"

namespace io {

// Wakes one task. A notification that comes before the wait is kept for it. The task resumes from
// the loop, never inside notify().
//
// Threads: it belongs to the loop that made it. notify() is for any thread that knows that the
// Wakeup still exists, usually by holding a lock that its owner takes before destroying it.
class Wakeup final : private Job {
 public:
  Wakeup() = default;
  ~Wakeup() { loop_.retract(*this); }

  void notify() { loop_.post(*this); }

  // False if `timeout` passed first.
  Task<bool> wait(Duration timeout = kForever);

 private:
  struct Sleep;

  void run() override;
  void resume();

  Loop& loop_ = Loop::current();
  std::coroutine_handle<> sleeper_;
  bool notified_ = false;
};

// Tasks of one loop that wait for a change. A woken task looks again at what it waits for.
class Condition {
 public:
  // Forwards notify_all() to a Wakeup that also waits for something else.
  class Subscription : public ListNode {
   public:
    Subscription(Condition& condition, Wakeup& wakeup) : wakeup_(wakeup) {
      condition.subscriptions_.push_back(*this);
    }

   private:
    friend class Condition;
    Wakeup& wakeup_;
  };

  // False if `timeout` passed first.
  Task<bool> wait(Duration timeout = kForever);

  void notify_all() {
    for (Subscription& subscription : subscriptions_) subscription.wakeup_.notify();
  }

 private:
  List<Subscription> subscriptions_;
};

Task<> sleep_for(Duration delay);

}  // namespace io
