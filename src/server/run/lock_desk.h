// Answers the control socket's requests for `locks`, on a thread of its own.
#pragma once

#include "io/blocking_pool.h"
#include "io/task.h"

namespace server::run {

class HeldState;

// Threads: only the loop that made it.
// Ownership: `held` must outlive its tasks.
class LockDesk {
 public:
  // `held` is null in a server that is only a proxy.
  explicit LockDesk(HeldState* held) : held_(held) {}

  static bool takes(std::string_view request);
  io::Task<std::string> answer(std::string_view request);

 private:
  std::string answer_on_thread(std::string_view request);

  HeldState* const held_;
  size_t unanswered_ = 0;
  io::BlockingPool thread_{1};
};

}  // namespace server::run
