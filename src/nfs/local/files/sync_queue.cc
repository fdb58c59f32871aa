#include "nfs/local/files/sync_queue.h"

#include "io/ring.h"
#include "nfs/local/identity/identity.h"
#include "nfs/local/posix/errors.h"

namespace nfs::local {
namespace {

// Gives 0 or an error number.
io::Task<int> sync_descriptor(int fd, fs::Stability stability, io::Ring* ring,
                              io::BlockingPool& threads) {
  const bool data_only = stability == fs::Stability::kDataSync;
  if (ring != nullptr) {
    const auto what = data_only ? io::Ring::Sync::kData : io::Ring::Sync::kDataAndMetadata;
    const auto synced = co_await ring->sync(fd, what);
    co_return synced ? 0 : synced.error().code;
  }
  auto sync = [&] {
    drop_kept_groups();
    return (data_only ? ::fdatasync(fd) : ::fsync(fd)) == 0 ? 0 : errno;
  };
  const int code = co_await io::offload(threads, sync);
  co_return code;
}

}  // namespace

void SyncQueue::note_write() {
  const std::lock_guard lock(mutex_);
  written_ = true;
}

bool SyncQueue::has_unsynced_writes() {
  const std::lock_guard lock(mutex_);
  return written_ || running_;
}

io::Task<fs::Result<void>> SyncQueue::sync(int fd, fs::Stability stability, io::Ring* ring,
                                           io::BlockingPool& threads) {
  Waiter waiter(mutex_);
  std::optional<int> outcome;
  if (!join(waiter, stability)) {
    co_await waiter.wait();
    outcome = waiter.take_answer();
  }
  if (!outcome) {  // It is this call's turn to run a sync.
    const fs::Stability strongest = start_batch(waiter);
    outcome = co_await sync_descriptor(fd, strongest, ring, threads);
    finish_batch(*outcome);
  }
  if (*outcome != 0) co_return failure_of(*outcome);
  co_return {};
}

void SyncQueue::flush(int fd) {
  {
    const std::lock_guard lock(mutex_);
    if (running_ || !written_) return;
    running_ = true;
    written_ = false;
  }
  finish_batch(::fdatasync(fd) == 0 ? 0 : errno);
}

// True if `waiter` is to run the sync.
bool SyncQueue::join(Waiter& waiter, fs::Stability stability) {
  const std::lock_guard lock(mutex_);
  waiting_.push(waiter);
  strongest_waiting_ = std::max(strongest_waiting_, stability);
  return !std::exchange(running_, true);
}

fs::Stability SyncQueue::start_batch(Waiter& runner) {
  const std::lock_guard lock(mutex_);
  written_ = false;
  waiting_.remove(runner);
  batch_.append(waiting_);
  return std::exchange(strongest_waiting_, fs::Stability::kDataSync);
}

void SyncQueue::finish_batch(int code) {
  if (code != 0) {
    ++failures_;
    verifier_.note_failed_sync(code);
  }
  const std::lock_guard lock(mutex_);
  batch_.answer_all(code);
  running_ = !waiting_.empty();
  waiting_.wake_first();
}

}  // namespace nfs::local
