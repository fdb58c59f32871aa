// Byte-range locks for a protocol whose clients have leases and poll for a blocked lock: NFSv4.
#pragma once

#include "io/counter.h"
#include "nfs/state/grace_period.h"
#include "nfs/state/lock_keeper.h"

namespace nfs::state {

// The locks are in one table with NLM's. Keeping to the grace period is left to the caller.
//
// Threads: any, and the tasks for any loop. The functions that give nothing only post their work,
// which takes effect after the earlier calls for a file and before the later ones. Callbacks run on
// the state thread, and must not block.
// Ownership: a callback may be called or destroyed for as long as the StateThread lasts, so it must
// own, or refer weakly to, all that it uses.
class ClientLocks {
 public:
  using Answer = LockAnswer;

  // Answers to lock(), since the start.
  struct Totals {
    io::Counter granted;
    io::Counter reclaimed;  // Granted in the grace period.
    io::Counter denied;
    io::Counter refused;  // For a limit.
  };

  // On the state thread.
  ClientLocks(LockKeeper& keeper, const GracePeriod& grace) : keeper_(keeper), grace_(grace) {}

  // `fd` is the file, from fs::OpenFile::take_lock_descriptor().
  //
  // With `on_free`, a refused request waits in the queue (kWaiting), and a repeat keeps its place.
  // When its turn comes, the lock is set aside for StateSettings::offer_patience, and the latest
  // `on_free` is called. The wait ends if it is not repeated within StateSettings::poll_patience,
  // or if the owner asks for the same range without `on_free`. A client with too many waits gets
  // kConflict.
  io::Task<Answer> lock(LockRequest request, io::Fd fd, std::function<void()> on_free = nullptr);
  // kGranted or kConflict.
  io::Task<Answer> test(LockRequest request, io::Fd fd);
  io::Task<LockTable::Outcome> unlock(LockRequest request);
  // What is only set aside does not count.
  io::Task<bool> holds_any(fs::Handle file, LockOwner owner);
  // For a descriptor that is not needed after all. Closing it could block the caller's loop.
  io::Task<> close(fs::Handle file, io::Fd fd);

  // These drop both locks and waits.
  void release_owner(fs::Handle file, LockOwner owner);
  void release_client(std::string client);

  // The client's waits end. Its locks stay until one is in the way of another client's request,
  // test or wait, and then `try_revoke` is called, once. True: all its locks go. False: it has just
  // renewed. mark_renewed() and release_client() discard `try_revoke`.
  void mark_expired(std::string client, std::function<bool()> try_revoke);
  void mark_renewed(std::string client);

  // Of all protocols. It never waits for a file system.
  LockCounts counts() const { return keeper_.table().counts(); }
  const Totals& totals() const { return totals_; }
  const LockTable& table() const { return keeper_.table(); }

 private:
  io::Task<Answer> lock_and_count(LockRequest request, io::Fd fd, std::function<void()> on_free);

  io::Loop& loop_ = io::Loop::current();
  LockKeeper& keeper_;
  const GracePeriod& grace_;
  Totals totals_;
};

}  // namespace nfs::state
