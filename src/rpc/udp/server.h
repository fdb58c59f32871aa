// RPC over UDP, for the portmapper and the status monitor's callbacks. NFS is never served so.
#pragma once

#include <memory>

#include "io/fd.h"
#include "io/watchers.h"
#include "rpc/udp/small_program.h"

namespace rpc::udp {

// Threads: only the loop that made it.
class Server {
 public:
  static io::Result<std::unique_ptr<Server>> open(const io::Address& address, SmallProgram program);

  // With the port that the system chose, if 0 was asked for.
  const io::Address& address() const { return address_; }

 private:
  Server(io::Fd fd, SmallProgram program);
  bool answer_one();

  io::Fd fd_;
  io::Address address_;
  SmallProgram program_;
  XdrWriter reply_;
  io::FdWatcher watcher_;
};

}  // namespace rpc::udp
