// Keeps a file system that does not answer from holding up lock calls for any other.
#pragma once

#include <map>
#include <set>

#include "io/blocking_pool.h"
#include "io/wakeup.h"
#include "nfs/state/lock_table.h"

namespace nfs::state {

// The calls for one file system take turns, in the order in which they came, and make their system
// calls on a thread that is lent to them. A stuck one therefore takes one thread. A turn lives in
// its task's frame, so the lines are bounded by the calls in flight and by what the table holds.
//
// Threads: only the loop that made it.
// Ownership: await until_idle() before destroying it. `table` must outlive it.
class FileTurns {
  struct FileEntry;

 public:
  static constexpr size_t kMaxThreads = 16;
  static constexpr auto kSlowTurn = std::chrono::seconds(5);

  // A place in line, from its construction to its destruction.
  class Turn : public io::ListNode {
   public:
    // `client` is who may gain something by it, if anybody. `fd` is the file, if the call has it.
    Turn(FileTurns& turns, const fs::Handle& file, std::string client = {}, int fd = -1);
    ~Turn();

    io::Task<> wait();
    // Waits, and then calls `work` where it may block.
    io::Task<> run(const std::function<void()>& work);

   private:
    friend class FileTurns;

    FileTurns& turns_;
    const std::pair<std::string, fs::Handle> client_and_file_;
    FileEntry* entry_;  // Null if the file is not open here, so that nothing can block.
    io::Wakeup at_front_;
    bool is_slow_ = false;
  };

  // `on_turn_ended` is called after each turn.
  FileTurns(const LockTable& table, std::function<void()> on_turn_ended)
      : table_(table), on_turn_ended_(std::move(on_turn_ended)) {}

  // Where the client has something in the table, or a turn that may give it something.
  std::set<fs::Handle> files_of(const std::string& client) const;
  bool has_client(const std::string& client) const;

  // Whether a call for the file would stand behind one that has long been waiting for the disk.
  bool is_stuck(const fs::Handle& file);

  io::Task<> until_idle();

 private:
  using Device = std::pair<uint32_t, uint32_t>;

  struct FileEntry {
    Device device;
    size_t turns = 0;
  };

  FileEntry* find_or_add(const fs::Handle& file, int fd);

  const LockTable& table_;
  const std::function<void()> on_turn_ended_;
  std::map<fs::Handle, FileEntry> files_;   // Those in the table, or with a turn.
  std::map<Device, io::List<Turn>> lines_;  // None is empty.
  std::multiset<std::pair<std::string, fs::Handle>> clients_in_line_;
  io::Condition became_idle_;
  io::BlockingPool threads_{kMaxThreads};
};

}  // namespace nfs::state
