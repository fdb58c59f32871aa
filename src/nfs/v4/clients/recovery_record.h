// The record, in state_dir, of the clients that may reclaim state after a restart.
// docs/internals/stored-formats.md has its format.
#pragma once

#include <atomic>
#include <map>
#include <set>

#include "io/waiter_queue.h"
#include "nfs/v4/clients/background.h"

namespace nfs::v4 {

// What the record and the grace period call the client with this co_ownerid.
std::string recorded_name_of(std::string_view owner);

// Changes are written soon, many at once. Thread-safe.
class RecoveryRecord {
 public:
  // Keeps a client in the record while it lasts.
  class Entry {
   public:
    Entry(RecoveryRecord& record, std::string name);
    Entry(const Entry&) = delete;
    ~Entry();

    uint64_t change() const { return change_; }

   private:
    RecoveryRecord& record_;
    const std::string name_;
    uint64_t change_;
  };

  // Blocks. The names that the last run left.
  static io::Result<std::set<std::string>> read(const std::string& state_dir);

  RecoveryRecord(const std::string& state_dir, std::set<std::string> earlier,
                 Background& background);

  // Those of the last run that may still reclaim.
  std::set<std::string> earlier();
  // The client has reclaimed all that it will.
  void forget_earlier(const std::string& name);
  // Undoes that, while the grace period lasts.
  void restore_earlier(const std::string& name);
  // Whoever has not reclaimed by now must not after another restart (RFC 8881, 8.4.3).
  void forget_all_earlier();

  uint64_t latest_change() const { return changes_; }
  // Returns once that change and forget_all_earlier()'s are on stable storage, or could not be.
  io::Task<> await_written(uint64_t change);
  // For a caller that must know whether all changes so far are on stable storage.
  io::Task<io::Result<void>> write_again();
  // Blocks. For when the background has stopped.
  void write_last();

 private:
  uint64_t note_change();
  io::Task<> write_changes();
  void write();

  const std::string path_;
  Background& background_;
  std::mutex mutex_;
  std::set<std::string> earlier_;
  std::multiset<std::string> present_;
  std::atomic<uint64_t> changes_ = 0;
  std::atomic<uint64_t> written_ = 0;
  std::atomic<uint64_t> forgetting_ = 0;  // The change that forget_all_earlier() made.
  bool writing_ = false;
  std::optional<io::Error> last_failure_;  // Of the last write.
  io::WaiterQueue<> waiters_;
};

}  // namespace nfs::v4
