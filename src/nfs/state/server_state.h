// What clients hold on this server, whichever protocol they took it through.
#pragma once

#include "io/list.h"
#include "nfs/state/client_locks.h"

namespace nfs::state {

struct StateSettings {
  io::Duration grace = std::chrono::seconds(45);
  size_t max_locks_per_client = 16384;
  size_t max_waiters_per_client = 1024;
  size_t max_locks = 1 << 20;
  size_t max_waiters = 1 << 16;
  // See ClientLocks::lock().
  io::Duration poll_patience = std::chrono::seconds(90);
  io::Duration offer_patience = std::chrono::seconds(3);
  // How long the grace period waits, once its time is up, for reclaims that it has admitted.
  io::Duration grace_overtime = std::chrono::seconds(60);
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
// Ownership: await stop() before destroying it.
class ServerState {
 public:
  explicit ServerState(const StateSettings& settings);

  LockKeeper& locks() { return locks_; }
  ClientLocks& client_locks() { return client_locks_; }
  GracePeriod& grace() { return grace_; }

  void add_listener(StateListener& listener) { listeners_.push_back(listener); }
  io::Task<> stop();

 private:
  void note_change();
  void on_grace_ended();

  LockKeeper locks_;
  GracePeriod grace_;
  ClientLocks client_locks_;
  io::List<StateListener> listeners_;
};

}  // namespace nfs::state
