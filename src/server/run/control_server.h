// The server's side of the control socket.
#pragma once

#include "server/run/answerer.h"
#include "server/run/lock_desk.h"
#include "server/run/reloader.h"
#include "server/run/sampler.h"

namespace server::run {

// Answers `stats`, `top`, `reload` and `locks`, to the server's owner only.
//
// Threads: only the loop that made it.
// Ownership: await stop() before destroying it.
class ControlServer {
 public:
  using TakeSnapshot = std::function<stats::Snapshot(bool with_regions)>;

  // `listening` is from listen_for_control().
  ControlServer(io::Fd listening, Reloader& reloader, Sampler& sampler, HeldState* held,
                TakeSnapshot take_snapshot);

  io::Task<> stop() { return answerer_.stop(); }

 private:
  io::Task<std::string> answer_owner(std::string_view request, int connection_fd);
  std::string answer(std::string_view request);

  Reloader& reloader_;
  Sampler& sampler_;
  const TakeSnapshot take_snapshot_;
  LockDesk locks_;
  Answerer answerer_;
};

}  // namespace server::run
