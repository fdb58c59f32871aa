// Non-blocking stream sockets for tasks.
#pragma once

#include <memory>

#include "io/address.h"
#include "io/fd.h"
#include "io/task.h"
#include "io/watchers.h"

namespace io {

// One task may wait to read while another waits to write.
//
// Threads: only the loop that made it.
// Ownership: shut it down, and let its tasks end, before destroying it.
class Socket {
 public:
  // `fd` must be non-blocking.
  explicit Socket(Fd fd);

  // Connects a non-blocking socket, which the caller may have bound. EINPROGRESS never shows.
  Task<SysResult<void>> connect(Address address, Duration timeout);

  // ETIMEDOUT if `timeout` passes first; ESHUTDOWN once shut_down() has been called.
  Task<SysResult<void>> readable(Duration timeout = kForever) { return wait(reading_, timeout); }
  Task<SysResult<void>> writable(Duration timeout = kForever) { return wait(writing_, timeout); }

  // Ends both directions. Waiting tasks resume later, from the loop.
  void shut_down();
  bool is_shut_down() const { return shut_down_; }

  int fd() const { return fd_.get(); }

 private:
  struct Direction {
    Direction(int fd, Readiness readiness);
    void resume(int error);

    bool await_ready() const { return false; }
    void await_suspend(std::coroutine_handle<> task) { waiting = task; }
    int await_resume() const { return outcome; }

    FdWatcher watcher;
    Timer timer;
    std::coroutine_handle<> waiting;
    int outcome = 0;
  };

  Task<SysResult<void>> wait(Direction& direction, Duration timeout);

  Fd fd_;
  Direction reading_;
  Direction writing_;
  bool shut_down_ = false;
};

// A non-blocking socket with no Nagle delay, and keep-alives that notice a vanished peer.
Result<Fd> tcp_socket(int family);

// An IPv6 address takes only IPv6 connections, so that IPv4 can be bound beside it. The machine
// need not have the address yet. Accepted sockets inherit the options of tcp_socket().
Result<Fd> listen_tcp(const Address& address);

// Whether this machine has the address now. A wildcard counts.
bool is_assigned(const Address& address);

Address local_address(int fd);

}  // namespace io
