#include "io/wakeup.h"

namespace io {

struct Wakeup::Sleep : std::suspend_always {
  void await_suspend(std::coroutine_handle<> task) const { wakeup.sleeper_ = task; }
  Wakeup& wakeup;
};

Task<bool> Wakeup::wait(Duration timeout) {
  if (!notified_) {
    Timer timer([this] { resume(); });
    timer.start(timeout);
    Sleep sleep{{}, *this};
    co_await sleep;
  }
  co_return std::exchange(notified_, false);
}

void Wakeup::run() {
  notified_ = true;
  resume();
}

void Wakeup::resume() {
  if (sleeper_) std::exchange(sleeper_, nullptr).resume();
}

Task<bool> Condition::wait(Duration timeout) {
  Wakeup wakeup;
  const Subscription subscription(*this, wakeup);
  const bool notified = co_await wakeup.wait(timeout);
  co_return notified;
}

Task<> sleep_for(Duration delay) {
  Wakeup never;
  co_await never.wait(delay);
}

}  // namespace io
