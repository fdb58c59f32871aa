// Every client's byte-range locks and waits, in no protocol's terms.
#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "nfs/fs/types.h"
#include "nfs/state/locked_file.h"

namespace nfs::state {

struct LockRequest {
  fs::Handle file;
  LockOwner owner;
  LockedRange lock;
  uint32_t boot = kUnknownBoot;  // Tells one life of the client from the next.
};

struct LockLimits {
  size_t locks_per_client = 0;  // Ranges, after merging.
  size_t waiters_per_client = 0;
  // Each file takes a descriptor.
  size_t files_per_client = 0;
  size_t files = 0;
};

struct LockCounts {
  size_t clients = 0;
  size_t files = 0;
  size_t locks = 0;
  size_t waiters = 0;
};

// Later waits have larger ids.
enum class WaitId : uint64_t {};

// The locks are real ones (see LockedFile). Two handles of one file therefore exclude each other
// as a local process would.
//
// When a lock comes free, waiters get it in the order in which they came. The waiter then holds it,
// but its client does not know yet: the grant is an offer until it is confirmed or declined, or
// the owner asks for it again, or unlocks or weakens any of those bytes.
//
// Threads: any. No call waits for a lock, but each may wait for a file system, so make none from a
// loop that serves.
class LockTable {
 public:
  enum class Outcome { kGranted, kConflict, kWaiting, kDeadlock, kOverLimit, kFailed };

  // Must not call the table.
  using OnOffer = std::function<void(WaitId)>;

  explicit LockTable(const LockLimits& limits) : limits_(limits) {}

  // `fd` is the file, from fs::OpenFile::take_lock_descriptor().
  std::optional<LockConflict> test(const LockRequest& request, io::Fd fd);
  // Waits only if there is an `on_offer`. A repeat of a waiting request keeps its place.
  // What the owner has of the file from another boot is dropped first.
  Outcome lock(const LockRequest& request, io::Fd fd, OnOffer on_offer = nullptr);
  // kGranted, or kOverLimit if it would split a lock. The request's mode does not matter.
  Outcome unlock(const LockRequest& request);
  // Ends the wait, or declines the offer. False if there is neither.
  bool cancel(const LockRequest& request);
  bool holds(const LockRequest& request) const;

  bool is_offered(WaitId id) const;
  void confirm(WaitId id);
  // Leaves the owner with what it would hold had there been no such offer.
  void decline(WaitId id);

  // Drops the locks and waits that the client has from any boot but `current_boot`.
  void release_client(const std::string& client, uint32_t current_boot);
  bool has_client(const std::string& client) const;

  // Nothing reports a local process's unlock, so call retry() now and then while this is true.
  bool needs_retry() const;
  void retry();

  LockCounts counts() const;

 private:
  struct Wait {
    LockRequest request;
    OnOffer on_offer;
    bool offered = false;
    // What the owner holds apart from its offers. It is valid only within the request's range.
    LockRanges firmly_held;
  };

  struct File {
    explicit File(io::Fd fd) : locks(std::move(fd)) {}
    LockedFile locks;
    std::set<WaitId> waits;
  };

  struct Share {
    size_t locks = 0;
    size_t holdings = 0;
    size_t waits = 0;
  };

  File* find_file(const fs::Handle& handle);
  File* open_file(const LockRequest& request, io::Fd fd);
  void drop_other_boot(const LockRequest& request);
  Outcome lock_in(File& file, const LockRequest& request, OnOffer& on_offer);
  Outcome start_wait(File& file, const LockRequest& request, OnOffer& on_offer);
  bool would_deadlock(const LockRequest& request) const;
  bool has_room(const File& file, const LockRequest& request, std::optional<LockMode> mode) const;

  LockedFile::Taken take(File& file, const LockRequest& request);
  void release(File& file, const LockOwner& owner, ByteRange range);
  void recount(const std::string& client, size_t locks_before, size_t locks_after);
  Share share_of(const std::string& client) const;

  std::optional<WaitId> find_wait(const File& file, const LockRequest& request) const;
  void end_wait(WaitId id);
  void withdraw(WaitId id);
  std::vector<WaitId> overlapping_offers(const File& file, const LockRequest& request) const;
  void make_firm(const File& file, const LockRequest& request);
  void accept(WaitId id);
  void end_offers(const File& file, const LockRequest& request);
  void end_stronger_offers(const File& file, const LockRequest& request);
  LockRanges without_offers(const File& file, const LockRequest& request,
                            const std::vector<LockedRange>& held) const;
  bool offer_to_next(const fs::Handle& handle, File& file);
  void settle(fs::Handle handle);

  const LockLimits limits_;
  mutable std::mutex mutex_;
  std::map<fs::Handle, File> files_;
  std::map<WaitId, Wait> waits_;
  std::map<std::string, Share> shares_;  // Of the clients that have anything.
  std::set<fs::Handle> held_locally_;    // Files where a local process keeps somebody waiting.
  size_t lock_count_ = 0;
  uint64_t waits_started_ = 0;
};

}  // namespace nfs::state
