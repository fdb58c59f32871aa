// A small program over UDP, answered on the loop that reads it, as the portmapper is.
#pragma once

#include <memory>

#include "io/watchers.h"
#include "rpc/udp/small_program.h"
#include "rpc/udp/socket.h"

namespace rpc::udp {

// Threads: only the loop that made it.
class Server {
 public:
  static io::Result<std::unique_ptr<Server>> open(const io::Address& address, SmallProgram program);

  const io::Address& address() const { return socket_.address(); }

 private:
  Server(Socket socket, SmallProgram program);
  bool answer_one();

  Socket socket_;
  SmallProgram program_;
  XdrWriter reply_;
  io::FdWatcher watcher_;
};

}  // namespace rpc::udp
