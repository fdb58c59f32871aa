// The time after a restart in which clients reclaim their state, and nobody gets any that is new.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "io/watchers.h"

namespace nfs::state {

// There is one for all protocols, since a new lock in one could take what is to be reclaimed in
// another. Clients are named as in LockOwner.
//
// Threads: only the loop that made it.
class GracePeriod {
 public:
  GracePeriod(io::Duration length, std::function<void()> on_end);

  // `client` had state before the restart. Without any such client there is no grace period.
  void expect(std::string client);
  // It has rebooted, and so has nothing to reclaim.
  void forget(const std::string& client) { expected_.erase(client); }

  // From the first expect(), until length() after start_clock().
  bool is_active() const { return active_; }
  bool may_reclaim(const std::string& client) const { return expected_.contains(client); }
  io::Duration length() const { return length_; }

  // Once clients can reach the server. False if it is not active, or the clock runs already.
  bool start_clock();
  // As the server stops, so that those who have not reclaimed yet still may after the next start.
  void stop_clock() { timer_.stop(); }

 private:
  void end();

  const io::Duration length_;
  const std::function<void()> on_end_;
  std::set<std::string> expected_;
  bool active_ = false;
  io::Timer timer_;
};

}  // namespace nfs::state
