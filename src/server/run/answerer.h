// A listening socket that gives each connection one answer to one short request.
#pragma once

#include <functional>
#include <list>
#include <string>

#include "io/acceptor.h"
#include "io/socket.h"
#include "io/wakeup.h"

namespace server::run {

// Requests are bounded in size, time and number; at the limit, the oldest is dropped.
//
// Threads: only the loop that made it.
// Ownership: await stop() before destroying it.
class Answerer {
 public:
  using Answer = std::function<std::string(std::string_view request, int connection_fd)>;
  using AnswerInTime =
      std::function<io::Task<std::string>(std::string_view request, int connection_fd)>;

  // A request ends with an empty line.
  Answerer(io::Fd listening, Answer answer);
  Answerer(io::Fd listening, AnswerInTime answer);

  io::Task<> stop();

 private:
  io::Detached serve(io::Fd fd);

  AnswerInTime answer_;
  std::list<io::Socket> connections_;
  io::Condition ended_;
  io::Acceptor acceptor_;
};

}  // namespace server::run
