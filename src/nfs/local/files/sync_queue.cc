#include "nfs/local/files/sync_queue.h"

#include <sodium.h>

#include "io/blocking_pool.h"
#include "io/log.h"
#include "io/ring.h"
#include "io/wakeup.h"
#include "nfs/local/posix/status.h"

namespace nfs::local {
namespace {

// Gives 0 or an error number.
io::Task<int> sync_descriptor(int fd, fs::Stability stability) {
  const bool data_only = stability == fs::Stability::kDataSync;
  if (io::Ring* ring = io::Loop::current().ring()) {
    const auto what = data_only ? io::Ring::Sync::kData : io::Ring::Sync::kDataAndMetadata;
    const auto synced = co_await ring->sync(fd, what);
    co_return synced ? 0 : synced.error().code;
  }
  auto sync = [&] { return (data_only ? ::fdatasync(fd) : ::fsync(fd)) == 0 ? 0 : errno; };
  const int code = co_await io::offload(sync);
  co_return code;
}

}  // namespace

WriteVerifierSource::WriteVerifierSource() {
  uint64_t value = 0;
  randombytes_buf(&value, sizeof value);
  value_ = value;
}

void WriteVerifierSource::note_failed_sync(int code) {
  ++value_;
  io::log(io::LogLevel::kError,
          "cannot write to stable storage: {}; clients will send their unsynced writes again",
          io::describe_errno(code));
}

struct SyncQueue::Waiter : io::ListNode {
  fs::Stability stability = fs::Stability::kFileSync;
  io::Wakeup wakeup;
  std::optional<int> outcome;  // Woken without one, it runs the next sync.
};

void SyncQueue::note_write() {
  const std::lock_guard lock(mutex_);
  written_ = true;
}

bool SyncQueue::has_unsynced_writes() {
  const std::lock_guard lock(mutex_);
  return written_ || running_;
}

io::Task<fs::Result<void>> SyncQueue::sync(int fd, fs::Stability stability) {
  Waiter waiter;
  waiter.stability = stability;
  if (!join(waiter)) co_await waiter.wakeup.wait();
  if (!waiter.outcome) {
    const fs::Stability strongest = start_batch();
    const int code = co_await sync_descriptor(fd, strongest);
    finish_batch(code);
  }
  const std::lock_guard outwait_the_notifier(mutex_);
  if (*waiter.outcome != 0) co_return failure_of(*waiter.outcome);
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
bool SyncQueue::join(Waiter& waiter) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(waiter);
  return !std::exchange(running_, true);
}

fs::Stability SyncQueue::start_batch() {
  const std::lock_guard lock(mutex_);
  written_ = false;
  batch_.append(waiting_);
  fs::Stability strongest = fs::Stability::kDataSync;
  for (const Waiter& waiter : batch_) strongest = std::max(strongest, waiter.stability);
  return strongest;
}

void SyncQueue::finish_batch(int code) {
  if (code != 0) {
    ++failures_;
    verifier_.note_failed_sync(code);
  }
  const std::lock_guard lock(mutex_);
  const Waiter* runner = batch_.empty() ? nullptr : &batch_.front();
  while (Waiter* waiter = batch_.pop_front()) {
    waiter->outcome = code;
    if (waiter != runner) waiter->wakeup.notify();
  }
  running_ = !waiting_.empty();
  if (running_) waiting_.front().wakeup.notify();
}

}  // namespace nfs::local
