// The lock service's figures.
#pragma once

#include <mutex>

#include "nfs/state/lock_table.h"
#include "nfs/v3/nlm/protocol.h"
#include "nfs/v3/nlm/service.h"

namespace nfs::v3::nlm {

// Threads: the state thread, but shown() is for any.
class LockStatistics {
 public:
  void count(const LockArguments& request, LockStatus status);
  void count_reboot() { ++counted_.client_reboots; }
  uint64_t reclaimed() const { return counted_.reclaimed; }

  // Makes these, and what has been counted, visible to shown().
  void publish(const state::LockCounts& held, bool offered);
  Stats shown() const;

 private:
  Stats counted_;
  mutable std::mutex mutex_;
  Stats shown_;  // A copy, so that a reader never waits for the table.
};

}  // namespace nfs::v3::nlm
