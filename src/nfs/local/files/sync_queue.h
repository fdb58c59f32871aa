// Getting a file's data to stable storage, and telling clients when that failed.
#pragma once

#include <atomic>
#include <mutex>

#include "io/list.h"
#include "io/task.h"
#include "nfs/fs/types.h"

namespace nfs::local {

// Random at each start. Thread-safe.
class WriteVerifierSource {
 public:
  WriteVerifierSource();

  fs::WriteVerifier current() const { return fs::WriteVerifier{value_.load()}; }
  // Makes every client send its uncommitted writes again.
  void note_failed_sync(int code);

 private:
  std::atomic<uint64_t> value_;
};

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

  // On a loop.
  io::Task<fs::Result<void>> sync(int fd, fs::Stability stability);
  // Blocks. Does nothing if a sync is running.
  void flush(int fd);

 private:
  struct Waiter;

  bool join(Waiter& waiter);
  fs::Stability start_batch();
  void finish_batch(int code);

  WriteVerifierSource& verifier_;
  std::atomic<uint64_t> failures_ = 0;
  std::mutex mutex_;
  bool running_ = false;
  bool written_ = false;  // Since the last sync started.
  io::List<Waiter> batch_;
  io::List<Waiter> waiting_;
};

}  // namespace nfs::local
