// One sync for all the changes to a directory that are waiting for it.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "io/list.h"
#include "nfs/fs/types.h"

namespace nfs::local {

// Thread-safe; it blocks.
class SharedSync {
 public:
  // Gives the outcome of a sync that began after this call did: `sync`, or another caller's.
  template <class Sync>
  fs::Result<void> run(const Sync& sync) {
    Waiter self;
    std::unique_lock lock(mutex_);
    waiting_.push_back(self);
    ended_.wait(lock, [&] { return self.outcome || !running_; });
    if (self.outcome) return *self.outcome;

    io::List<Waiter> batch;
    batch.append(waiting_);
    running_ = true;
    lock.unlock();
    const fs::Result<void> outcome = sync();
    lock.lock();
    running_ = false;
    while (Waiter* waiter = batch.pop_front()) waiter->outcome = outcome;
    ended_.notify_all();
    return outcome;
  }

 private:
  struct Waiter : io::ListNode {
    std::optional<fs::Result<void>> outcome;
  };

  std::mutex mutex_;
  std::condition_variable ended_;
  io::List<Waiter> waiting_;
  bool running_ = false;
};

}  // namespace nfs::local
