// Notices that a peer has reset or closed a socket which nobody is reading.
#pragma once

#include <functional>
#include <optional>

#include "io/fd.h"
#include "io/watchers.h"

namespace io {

// Such a socket is readable all along, and libev has no EPOLLRDHUP, so this has an epoll set of its
// own.
//
// Threads: only the loop that made it. Ownership: it must outlive its watchers.
class HangUps {
 public:
  // Calls back once at most, and the callback may destroy it. Destroy it before `fd` is closed.
  class Watcher {
   public:
    Watcher(HangUps& hang_ups, int fd, std::function<void()> on_hang_up)
        : hang_ups_(hang_ups), fd_(fd), on_hang_up_(std::move(on_hang_up)) {}
    Watcher(const Watcher&) = delete;
    ~Watcher();

    // If the kernel has no room for the watch, the next start() tries again.
    void start();

   private:
    friend class HangUps;

    HangUps& hang_ups_;
    const int fd_;
    const std::function<void()> on_hang_up_;
    bool started_ = false;
  };

  HangUps() { open(); }

 private:
  bool open();
  void report();

  Fd epoll_;
  std::optional<FdWatcher> watcher_;
};

}  // namespace io
