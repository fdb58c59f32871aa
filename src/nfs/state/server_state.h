// What clients hold on this server, whichever protocol they took it through.
#pragma once

#include "io/list.h"
#include "nfs/state/grace_period.h"
#include "nfs/state/lock_table.h"

namespace nfs::state {

struct StateSettings {
  io::Duration grace = std::chrono::seconds(45);
  size_t max_locks_per_client = 16384;
  size_t max_waiters_per_client = 1024;
};

// A protocol's service. It stops listening when it is destroyed.
class StateListener : public io::ListNode {
 public:
  virtual ~StateListener() = default;

  virtual void on_grace_ended() = 0;
  // The lock table may have changed: by any protocol, or because a local process let go.
  virtual void on_state_changed() = 0;
};

// Threads: only the StateThread.
class ServerState {
 public:
  explicit ServerState(const StateSettings& settings);

  LockTable& locks() { return locks_; }
  GracePeriod& grace() { return grace_; }

  void add_listener(StateListener& listener) { listeners_.push_back(listener); }
  // Call it after changing locks(). It tells the listeners, and keeps trying for waiters that a
  // local process holds up.
  void note_change();

 private:
  void on_grace_ended();
  void retry_waiters();

  LockTable locks_;
  GracePeriod grace_;
  io::Timer retry_timer_;
  io::List<StateListener> listeners_;
};

}  // namespace nfs::state
