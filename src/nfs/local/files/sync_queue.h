// Getting a file's data to stable storage.
#pragma once

#include <atomic>
#include <mutex>

#include "io/blocking_pool.h"
#include "io/waiter_queue.h"
#include "nfs/local/files/write_verifier.h"

namespace nfs::local {

// The syncs of one open file description. The kernel reports a failed write-back to just one
// sync, so they run one at a time, and the verifier changes before the next can succeed. Those
// that wait share the next sync. Thread-safe.
class SyncQueue {
 public:
  explicit SyncQueue(WriteVerifierSource& verifier) : verifier_(verifier) {}

  // Call it after the write.
  void note_write();
  bool has_unsynced_writes();
  // A write is stable only if this is the same before it and after its sync.
  uint64_t failures() const { return failures_.load(); }

  // On a loop, for a call that has its Turn. With no `ring`, it takes one of `threads`.
  io::Task<fs::Result<void>> sync(int fd, fs::Stability stability, io::Ring* ring,
                                  io::BlockingPool& threads);
  // Blocks. Does nothing if a sync is running.
  void flush(int fd);

 private:
  using Waiter = io::Waiter<int>;  // Answered with 0 or an error number.

  bool join(Waiter& waiter, fs::Stability stability);
  fs::Stability start_batch(Waiter& runner);
  void finish_batch(int code);

  WriteVerifierSource& verifier_;
  std::atomic<uint64_t> failures_ = 0;
  std::mutex mutex_;
  bool running_ = false;
  bool written_ = false;  // Since the last sync started.
  io::WaiterQueue<int> batch_;
  io::WaiterQueue<int> waiting_;
  fs::Stability strongest_waiting_ = fs::Stability::kDataSync;
};

}  // namespace nfs::local
