// Work that should use only the time that other threads leave.
#pragma once

#include <pthread.h>

namespace io {

// While this lasts, any other thread takes the core from this one. It does nothing in a
// process that could not take its priority back, which needs CAP_SYS_NICE or RLIMIT_NICE.
class IdlePriority {
 public:
  explicit IdlePriority(bool wanted);
  IdlePriority(const IdlePriority&) = delete;
  ~IdlePriority();

  // For a thread that the calling one has just started, and that has inherited its priority.
  static void spare(pthread_t started);
  // Call it every few dozen microseconds. Linux may otherwise let an idle thread run until the next
  // tick, although another has been woken. It does nothing at the usual priority.
  static void give_way();

 private:
  const bool lowered_;
};

}  // namespace io
