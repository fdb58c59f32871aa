#include "io/idle_priority.h"

#include <sched.h>

namespace io {
namespace {

thread_local bool has_idle_priority = false;

bool set_policy(pthread_t thread, int policy) {
  const sched_param no_priority{};
  return pthread_setschedparam(thread, policy, &no_priority) == 0;
}

// Only trying tells, so a thread is spent on it.
bool can_leave_idle_priority() {
  const auto go_and_return = [](void* returned) -> void* {
    *static_cast<bool*>(returned) = sched_getscheduler(0) == SCHED_OTHER &&
                                    set_policy(pthread_self(), SCHED_IDLE) &&
                                    set_policy(pthread_self(), SCHED_OTHER);
    return nullptr;
  };
  bool returned = false;
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, go_and_return, &returned) != 0) return false;
  pthread_join(thread, nullptr);
  return returned;
}

bool lower_priority() {
  static const bool reversible = can_leave_idle_priority();
  has_idle_priority = reversible && set_policy(pthread_self(), SCHED_IDLE);
  return has_idle_priority;
}

}  // namespace

IdlePriority::IdlePriority(bool wanted) : lowered_(wanted && lower_priority()) {}

IdlePriority::~IdlePriority() {
  if (!lowered_) return;
  set_policy(pthread_self(), SCHED_OTHER);
  has_idle_priority = false;
}

void IdlePriority::give_way() {
  if (has_idle_priority) sched_yield();
}

void IdlePriority::spare(pthread_t started) {
  if (has_idle_priority) set_policy(started, SCHED_OTHER);
}

}  // namespace io
