// Callbacks from the calling thread's loop. Each stops when destroyed, which its own callback
// may do as its last act.
#pragma once

#include <ev.h>

#include <functional>

#include "io/loop.h"
#include "io/time.h"

namespace io {

class Timer {
 public:
  explicit Timer(std::function<void()> on_expiry);
  Timer(const Timer&) = delete;
  ~Timer() { stop(); }

  // Fires once. Replaces any earlier start; kForever just stops it.
  void start(Duration delay);
  void stop();
  bool running() const;

 private:
  Loop& loop_ = Loop::current();
  std::function<void()> on_expiry_;
  ev_timer watcher_{};
};

enum class Readiness { kReadable = EV_READ, kWritable = EV_WRITE };

// Level-triggered. Stop it before its descriptor is closed.
class FdWatcher {
 public:
  FdWatcher(int fd, Readiness readiness, std::function<void()> on_ready);
  FdWatcher(const FdWatcher&) = delete;
  ~FdWatcher() { stop(); }

  void start();
  void stop();

 private:
  Loop& loop_ = Loop::current();
  std::function<void()> on_ready_;
  ev_io watcher_{};
};

// Only one loop in a process may watch a given signal.
class SignalWatcher {
 public:
  SignalWatcher(int signal, std::function<void()> on_signal);
  SignalWatcher(const SignalWatcher&) = delete;
  ~SignalWatcher();

 private:
  Loop& loop_ = Loop::current();
  std::function<void()> on_signal_;
  ev_signal watcher_{};
};

}  // namespace io
