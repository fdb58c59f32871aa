// Takes connections from a listening socket.
#pragma once

#include <functional>

#include "io/address.h"
#include "io/fd.h"
#include "io/watchers.h"

namespace io {

// When the process is out of descriptors it warns and pauses: the socket stays readable, and the
// loop would spin.
//
// Threads: only the loop that made it.
class Acceptor {
 public:
  // The new socket is non-blocking. A Unix socket has no `peer`.
  using OnAccepted = std::function<void(Fd connection, const Address& peer)>;

  // While it says no, connections wait in the kernel, where they take no descriptor.
  using IsReady = std::function<bool()>;

  // It takes up to `accepts_per_poll` before the loop does anything else.
  Acceptor(Fd listening, int accepts_per_poll, OnAccepted on_accepted, IsReady is_ready = {});

  void stop();

 private:
  void accept_waiting();
  void pause(int error);

  Fd listening_;
  const int accepts_per_poll_;
  const OnAccepted on_accepted_;
  const IsReady is_ready_;
  FdWatcher watcher_;
  Timer pause_;
};

}  // namespace io
