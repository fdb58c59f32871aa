#include "io/watchers.h"

namespace io {
namespace {

template <class Watcher>
void call_function(struct ev_loop* /*loop*/, Watcher* watcher, int /*events*/) {
  (*static_cast<std::function<void()>*>(watcher->data))();
}

}  // namespace

Timer::Timer(std::function<void()> on_expiry) : on_expiry_(std::move(on_expiry)) {
  ev_init(&watcher_, call_function<ev_timer>);
  watcher_.data = &on_expiry_;
}

void Timer::start(Duration delay) {
  stop();
  if (delay == kForever) return;
  ev_now_update(loop_.raw());  // The loop's idea of now is as old as its last poll.
  ev_timer_set(&watcher_, std::chrono::duration<double>(delay).count(), 0.0);
  ev_timer_start(loop_.raw(), &watcher_);
}

void Timer::stop() { ev_timer_stop(loop_.raw(), &watcher_); }

bool Timer::running() const { return watcher_.active != 0 || watcher_.pending != 0; }

FdWatcher::FdWatcher(int fd, Readiness readiness, std::function<void()> on_ready)
    : on_ready_(std::move(on_ready)) {
  ev_io_init(&watcher_, call_function<ev_io>, fd, static_cast<int>(readiness));
  watcher_.data = &on_ready_;
}

void FdWatcher::start() { ev_io_start(loop_.raw(), &watcher_); }

void FdWatcher::stop() { ev_io_stop(loop_.raw(), &watcher_); }

SignalWatcher::SignalWatcher(int signal, std::function<void()> on_signal)
    : on_signal_(std::move(on_signal)) {
  ev_signal_init(&watcher_, call_function<ev_signal>, signal);
  watcher_.data = &on_signal_;
  ev_signal_start(loop_.raw(), &watcher_);
}

SignalWatcher::~SignalWatcher() { ev_signal_stop(loop_.raw(), &watcher_); }

}  // namespace io
