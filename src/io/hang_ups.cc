#include "io/hang_ups.h"

#include <sys/epoll.h>

namespace io {
namespace {

constexpr int kHangUpsPerPoll = 64;

}  // namespace

HangUps::Watcher::~Watcher() {
  if (started_) epoll_ctl(hang_ups_.epoll_.get(), EPOLL_CTL_DEL, fd_, nullptr);
}

void HangUps::Watcher::start() {
  if (started_ || !hang_ups_.open()) return;
  epoll_event event{.events = EPOLLRDHUP | EPOLLONESHOT, .data = {.ptr = this}};
  started_ = epoll_ctl(hang_ups_.epoll_.get(), EPOLL_CTL_ADD, fd_, &event) == 0;
}

bool HangUps::open() {
  if (epoll_) return true;
  epoll_ = Fd(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll_) return false;
  watcher_.emplace(epoll_.get(), Readiness::kReadable, [this] { report(); });
  watcher_->start();
  return true;
}

// One at a time, since a callback may destroy other watchers.
void HangUps::report() {
  epoll_event event{};
  for (int i = 0; i < kHangUpsPerPoll && epoll_wait(epoll_.get(), &event, 1, 0) == 1; ++i) {
    const std::function<void()> on_hang_up = static_cast<Watcher*>(event.data.ptr)->on_hang_up_;
    on_hang_up();
  }
}

}  // namespace io
