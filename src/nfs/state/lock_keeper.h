// The lock table as the state thread uses it: no call here makes that thread wait for a file
// system.
#pragma once

#include "nfs/state/expired_clients.h"
#include "nfs/state/file_turns.h"

namespace nfs::state {

struct LockAnswer {
  LockTable::Outcome outcome = LockTable::Outcome::kGranted;
  std::optional<LockConflict> conflict;  // For kConflict and kWaiting, where it is known.
};

// The calls for a file take effect in the order in which they were made, a task's when it is first
// awaited. See LockTable for what each does. It also keeps trying for waiters that a local process
// holds up, drops overdue waits, and revokes expired clients that are in somebody's way.
//
// Threads: only the loop that made it, on which it also makes every callback.
// Ownership: await stop() before destroying it.
class LockKeeper {
 public:
  // `on_change` is called after each call that may have changed the table.
  LockKeeper(const LockLimits& limits, std::function<void()> on_change);

  const LockTable& table() const { return table_; }
  // Whether it has anything in the table, or a call that may put something there.
  bool has_client(const std::string& client) const { return turns_.has_client(client); }

  io::Task<LockAnswer> lock(LockRequest request, io::Fd fd, LockTable::OnOffer on_offer);
  io::Task<LockAnswer> test(LockRequest request, io::Fd fd);
  io::Task<LockTable::Outcome> unlock(LockRequest request);
  io::Task<bool> cancel(LockRequest request);
  io::Task<bool> holds_any(fs::Handle file, LockOwner owner);
  // For a descriptor that is not needed after all, since closing can block too.
  io::Task<> close(fs::Handle file, io::Fd fd);

  void confirm(WaitId id);
  void decline(WaitId id);
  void release_owner(const fs::Handle& file, const LockOwner& owner);
  void release_client(const std::string& client,
                      std::optional<uint32_t> current_boot = std::nullopt);
  // See ClientLocks.
  void mark_expired(const std::string& client, std::function<bool()> try_revoke);
  void mark_renewed(const std::string& client) { expired_.remove(client); }

  // Finishes the calls that have been made, and starts nothing more by itself.
  io::Task<> stop();

 private:
  using Work = std::function<void()>;

  io::Detached run_in_turn(fs::Handle file, Work work);
  void change_wait(WaitId id, void (LockTable::*change)(WaitId));
  io::Task<> clear_expired(FileTurns::Turn& turn, const LockRequest& request);
  io::Detached apply_expiry(fs::Handle file, std::string client);
  bool revoke(const std::string& client);
  io::Detached release_revoked(fs::Handle file, std::string client);
  io::Detached retry(fs::Handle file);
  void retry_all();
  void drop_overdue();
  void set_timers();

  io::Loop& loop_ = io::Loop::current();
  LockTable table_;
  FileTurns turns_;
  ExpiredClients expired_;
  std::set<fs::Handle> retrying_;
  io::Timer retry_timer_;
  io::Timer deadline_timer_;
  bool stopped_ = false;
};

}  // namespace nfs::state
