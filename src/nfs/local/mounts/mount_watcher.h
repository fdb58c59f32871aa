// Deciding when the exports' directories are looked at again.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "io/fd.h"
#include "io/result.h"
#include "io/task.h"

namespace nfs::local {

// How a call that finds the export table behind the times has it refreshed. Thread-safe.
class RefreshRequests {
 public:
  RefreshRequests();

  // It never blocks, and many in a row cost one refresh.
  void ask();
  // Waits about a second at most for a refresh that starts after this call. False if none has ended
  // by then. True at once if there is no watcher, since the table then stays as it is.
  io::Task<bool> ask_and_wait();

 private:
  friend class MountWatcher;

  const io::Fd event_;
  std::atomic<bool> is_watched_ = false;
  std::atomic<bool> is_asked_ = false;
  std::atomic<uint64_t> begun_ = 0;
  std::atomic<uint64_t> ended_ = 0;
};

enum class Retry : bool { kNo, kYes };

// A thread that refreshes at its start, when the mount table changes, and when it is asked to. It
// sleeps without a timer unless the last refresh wanted a retry.
//
// Ownership: `requests` must outlive it. Its destructor waits for a refresh that is running.
class MountWatcher {
 public:
  using Refresh = std::function<Retry()>;

  static io::Result<std::unique_ptr<MountWatcher>> start(RefreshRequests& requests,
                                                         Refresh refresh);
  ~MountWatcher();

 private:
  MountWatcher(RefreshRequests& requests, Refresh refresh, io::Fd mounts, io::Fd stop);

  void keep_watching();
  Retry refresh_and_rest();

  RefreshRequests& requests_;
  const Refresh refresh_;
  const io::Fd mounts_;
  const io::Fd stop_;
  std::thread thread_;
};

}  // namespace nfs::local
