// Every client's byte-range locks and waits, in no protocol's terms.
#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "io/time.h"
#include "nfs/state/file_waits.h"
#include "nfs/state/kernel_locks.h"
#include "nfs/state/listing.h"
#include "nfs/state/locked_file.h"

namespace nfs::state {

struct LockLimits {
  size_t locks_per_client = 0;  // Ranges, after merging.
  size_t waiters_per_client = 0;
  // Each file takes a descriptor.
  size_t files_per_client = 0;
  size_t files = 0;
  // Of all clients. The second half is for those that have under 1/256 of their own limit.
  size_t locks = SIZE_MAX;
  size_t waiters = SIZE_MAX;
  // How long a wait that polls lasts without a repeat, and how long once it has an offer.
  io::Duration poll_patience{};
  io::Duration offer_patience{};

  // What one client may have while all together have `in_all`.
  size_t locks_for_one(size_t in_all) const { return share(locks_per_client, in_all, locks); }
  size_t waiters_for_one(size_t in_all) const { return share(waiters_per_client, in_all, waiters); }

 private:
  static size_t share(size_t per_client, size_t in_all, size_t total) {
    if (in_all >= total) return 0;
    return in_all < total / 2 ? per_client : per_client / 256;
  }
};

struct LockCounts {
  size_t clients = 0;
  size_t files = 0;
  size_t locks = 0;
  size_t waiters = 0;
};

// The locks are real ones (see KernelLocks). Two handles of one file therefore exclude each other
// as a local process would.
//
// When a lock comes free, waiters get it in the order in which they came. The waiter then holds it,
// but its client does not know yet: the grant is an offer until it is confirmed or declined, or
// the owner asks for it again, or unlocks or weakens any of those bytes. An owner that polls gets
// an offer only by asking again, and the offer never weakens what it holds.
//
// Threads: any. A call that changes or tests a file may wait for its file system, and only one at a
// time may be made for each file: see LockKeeper. It holds up no call for another file, and none of
// those under "These never wait".
class LockTable {
 public:
  enum class Outcome { kGranted, kConflict, kWaiting, kDeadlock, kOverLimit, kFailed, kTryLater };

  // Must not call the table.
  using OnOffer = std::function<void(WaitId)>;

  explicit LockTable(const LockLimits& limits) : limits_(limits) {}

  // `fd` is the file, from fs::OpenFile::take_lock_descriptor().
  std::optional<LockConflict> test(const LockRequest& request, io::Fd fd);
  // Waits only if there is an `on_offer`. A repeat of a waiting request keeps its place.
  // What the owner has of the file from another boot is dropped first.
  Outcome lock(const LockRequest& request, io::Fd fd, OnOffer on_offer = nullptr,
               std::optional<LockConflict>* in_the_way = nullptr);
  // kGranted, or kOverLimit if it would split a lock. The request's mode does not matter.
  Outcome unlock(const LockRequest& request);
  // Ends the wait, or declines the offer. False if there is neither.
  bool cancel(const LockRequest& request);

  void confirm(WaitId id);
  // Leaves the owner with what it would hold had there been no such offer.
  void decline(WaitId id);
  // Ends a wait from take_overdue(), unless it has been repeated since.
  void drop_if_overdue(WaitId id);

  void release_owner(const fs::Handle& handle, const LockOwner& owner);
  // Drops the client's locks and waits, but for those of `current_boot`.
  void release_client(const fs::Handle& handle, const std::string& client,
                      std::optional<uint32_t> current_boot = std::nullopt);
  void drop_waits(const fs::Handle& handle, const std::string& client);
  // Nothing reports a local process's unlock, so call this now and then for held_locally().
  void retry(const fs::Handle& handle);

  // These never wait.
  bool holds(const LockRequest& request) const;
  // Apart from offers.
  bool holds_any(const fs::Handle& handle, const LockOwner& owner) const;
  bool is_offered(WaitId id) const;
  std::optional<fs::Handle> file_of(WaitId id) const;
  bool has_file(const fs::Handle& handle) const;
  bool has_client(const std::string& client) const;
  std::set<fs::Handle> files_of(const std::string& client) const;
  // Whether a lock of any other owner, or of `client`, conflicts with the request.
  bool is_blocked(const LockRequest& request) const;
  bool is_blocked_by(const std::string& client, const LockRequest& request) const;
  // Whether a wait conflicts with a lock of `client`.
  bool has_wait_behind(const fs::Handle& handle, const std::string& client) const;
  // The files where a local process keeps somebody waiting.
  std::set<fs::Handle> held_locally() const;
  bool needs_retry() const;
  // When take_overdue() next has something. It gives each wait once.
  std::optional<io::Clock::time_point> next_deadline() const;
  std::vector<WaitId> take_overdue();
  LockCounts counts() const;
  // Every lock, and then every wait, oldest first.
  void for_each(const VisitHeld& visit) const;
  // As io::path_of_descriptor() gives it. Empty if the file has no lock or wait.
  std::string path_of(const fs::Handle& handle) const;

 private:
  class DeadlockSearch;

  struct Wait {
    LockRequest request;
    OnOffer on_offer;
    bool offered = false;
    // What the owner holds apart from its offers. It is valid only within the request's range.
    LockRanges firmly_held;
    io::Clock::time_point deadline;  // If it polls.
  };

  struct File {
    explicit File(io::Fd fd) : kernel(std::move(fd)) {}
    KernelLocks kernel;
    LockedFile locks;
    FileWaits waits;
    std::vector<ByteRange> loosened;  // Unlocked or made shared, since waiters were last served.
  };

  struct Owner {
    std::set<fs::Handle> files;  // Where it holds anything.
    std::set<WaitId> waits;
  };

  struct Share {
    size_t locks = 0;
    size_t holdings = 0;
    size_t waits = 0;
  };

  // The mutex is never held in a system call that may wait. Other threads may look at the file
  // meanwhile, but none changes it.
  class MutexReleased {
   public:
    explicit MutexReleased(std::mutex& mutex) : mutex_(mutex) { mutex_.unlock(); }
    MutexReleased(const MutexReleased&) = delete;
    ~MutexReleased() { mutex_.lock(); }

   private:
    std::mutex& mutex_;
  };

  // In lock_table.cc.
  File* find_file(const fs::Handle& handle);
  const File* find_file(const fs::Handle& handle) const;
  File* open_file(const LockRequest& request, io::Fd& fd);
  void drop_other_boot(const LockRequest& request);
  Outcome lock_in(File& file, const LockRequest& request, OnOffer& on_offer,
                  std::optional<LockConflict>& conflict);
  bool has_room(const File& file, const LockRequest& request, std::optional<LockMode> mode) const;
  KernelLocks::Taken take(File& file, const LockRequest& request);
  void release(File& file, const LockRequest& request);
  void recount(const File& file, const LockRequest& request, size_t locks_before);
  void forget_if_idle(const LockOwner& owner);
  Share share_of(const std::string& payer) const;

  // In lock_table_waits.cc.
  Outcome start_wait(File& file, const LockRequest& request, OnOffer& on_offer);
  void set_deadline(WaitId id, io::Duration patience);
  void end_wait(WaitId id);
  void withdraw(WaitId id);
  void withdraw_and_settle(WaitId id);
  void make_firm(const File& file, const LockRequest& request);
  void accept(WaitId id);
  void end_offers(const File& file, const LockRequest& request);
  void end_stronger_offers(const File& file, const LockRequest& request);
  LockRanges without_offers(const File& file, const LockRequest& request,
                            const std::vector<LockedRange>& held) const;
  std::optional<WaitId> first_unblocked(const File& file, const LockedRange& lock) const;
  bool offer(File& file, WaitId id);
  void serve_waiters(File& file, std::vector<LockedRange> queues);
  void settle(fs::Handle handle, std::vector<LockedRange> queues = {});

  // In lock_table_deadlock.cc.
  bool would_deadlock(const LockRequest& request) const;

  const LockLimits limits_;
  mutable std::mutex mutex_;
  std::map<fs::Handle, File> files_;
  std::map<WaitId, Wait> waits_;
  // Of those that have anything.
  std::map<LockOwner, Owner> owners_;
  std::map<std::string, Share> shares_;
  std::set<fs::Handle> held_locally_;
  std::set<std::pair<io::Clock::time_point, WaitId>> deadlines_;
  size_t lock_count_ = 0;
  uint64_t waits_started_ = 0;
};

}  // namespace nfs::state
