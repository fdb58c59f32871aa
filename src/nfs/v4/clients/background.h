// Work that no call waits for: expiring leases, calling clients back, and writing the record.
#pragma once

#include <functional>
#include <mutex>

#include "io/wakeup.h"

namespace nfs::v4 {

// Threads: start() and close() are for any thread. The rest is for the tasks' loop.
// Ownership: shared, so that whoever learns of an event late can still call start().
class Background {
 public:
  explicit Background(io::Loop& loop) : loop_(loop) {}

  // Calls `make_task` on the loop and runs its task, unless close() has been called.
  void start(std::function<io::Task<>()> make_task);
  void close();

  // False if the task is to end.
  io::Task<bool> sleep(io::Duration delay);
  // After close(): ends the sleeps, and waits for every task.
  io::Task<> drain();

 private:
  io::Detached run(io::Task<> task);

  io::Loop& loop_;
  std::mutex mutex_;
  bool closed_ = false;

  size_t running_ = 0;
  bool draining_ = false;
  io::Condition drain_began_;
  io::Condition task_ended_;
};

}  // namespace nfs::v4
