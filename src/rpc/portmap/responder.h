// The built-in portmapper's sockets.
#pragma once

#include <memory>
#include <vector>

#include "io/wakeup.h"
#include "rpc/portmap/registry.h"
#include "rpc/udp/server.h"

namespace rpc::portmap {

// It answers anybody, as rpcbind does, so it takes nothing from the pool or from the workers'
// connection limits. When it has too many connections, the one that was used longest ago goes.
//
// Threads: only the loop that made it.
// Ownership: once the loop has run, await stop() before destroying it.
class Responder {
 public:
  static constexpr size_t kMaxConnections = 128;

  explicit Responder(std::vector<Entry> entries);
  ~Responder();

  // On TCP and UDP.
  io::Result<void> listen(const io::Address& address);
  io::Task<> stop();

 private:
  struct Door;
  struct Visitor;

  void let_in(io::Fd fd, const io::Address& peer);
  io::Detached serve(io::Fd fd, io::Address peer);
  io::Task<bool> answer_next(Visitor& visitor);

  Registry registry_;
  const udp::SmallProgram program_;
  std::vector<std::unique_ptr<Door>> doors_;
  io::List<Visitor> visitors_;  // Those that have not been shut down, the last used last.
  size_t visitor_count_ = 0;
  io::Condition visitor_left_;
};

}  // namespace rpc::portmap
