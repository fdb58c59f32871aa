// The read leases on files of all exports, and breaking them.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <unordered_map>

#include "io/time.h"
#include "nfs/fs/read_lease.h"
#include "nfs/local/files/cached_file.h"
#include "nfs/local/leases/local_change_monitor.h"

namespace nfs::local {

// It watches the change point only while there is a lease, and starts its monitor with the first.
// A leased file stays in the open-file cache, whose descriptor for reading has the kernel's lease.
//
// Thread-safe. Nothing here blocks a worker's thread.
// Ownership: it must outlive its leases.
class LeaseTable final : public state::ChangeWatcher, private LocalChangeMonitor::Listener {
 public:
  // While this lasts, the file gets no new lease.
  class Bar {
   public:
    Bar(LeaseTable& table, uint64_t inode) : bars_(table.slot_of(inode).bars) { ++bars_; }
    Bar(const Bar&) = delete;
    ~Bar() { --bars_; }

   private:
    std::atomic<uint32_t>& bars_;
  };

  // It takes a share of the descriptor limit, as that is now.
  explicit LeaseTable(state::ChangePoint& changes);

  // The reasons against a lease that take no lock or system call to find.
  fs::Result<void> check(const CachedFile& file);
  // The file is open for reading, and the kernel has its ACL in memory.
  fs::Result<std::unique_ptr<fs::ReadLease>> grant(const CachedFileRef& file,
                                                   std::function<void()> on_break);

  // Breaks the file's leases, and waits a moment for their end. On a worker's thread it gives
  // kWouldBlock instead of waiting. Only steps get that: any other caller holds the file open for
  // writing, and such a file has no lease.
  fs::Result<void> before_change(const state::FileKey& file) override;

 private:
  class Lease;
  using Callbacks = std::list<std::function<void()>>;

  struct LeasedFile {
    CachedFileRef cached;
    LocalChangeMonitor::Watch watch;
    Callbacks holders;  // One for each lease. It is empty once it has been called.
    std::optional<io::Clock::time_point> broken_at;
  };

  // Lets changes to other files pass without the lock. Files share slots.
  struct Slot {
    std::atomic<uint32_t> leases = 0;
    std::atomic<uint32_t> bars = 0;
  };

  Slot& slot_of(uint64_t inode) { return slots_[fs::scatter(inode) % slots_.size()]; }
  void release(LeasedFile& file, Callbacks::iterator holder);
  template <class Choose>
  void break_chosen(const Choose& choose);

  // Call these with the lock held.
  void count_lease(uint64_t inode);
  void discount_lease(uint64_t inode);
  fs::Result<LeasedFile*> find_or_watch(const CachedFileRef& file);
  static void start_break(LeasedFile& file, Callbacks& to_call);

  void on_lease_signal(int fd) override;
  void on_lease_signals_lost() override;
  void on_file_changed(int watch_number) override;
  void on_file_changes_lost() override;

  state::ChangePoint& changes_;
  const size_t max_leases_;
  std::array<Slot, 8192> slots_;

  std::mutex mutex_;
  std::condition_variable file_released_;
  std::atomic<size_t> leases_ = 0;
  std::map<state::FileKey, LeasedFile> files_;
  std::unordered_map<int, LeasedFile*> by_descriptor_;
  std::unordered_map<int, LeasedFile*> by_watch_number_;
  std::unique_ptr<LocalChangeMonitor> monitor_;  // Last, since its thread uses the rest.
};

}  // namespace nfs::local
