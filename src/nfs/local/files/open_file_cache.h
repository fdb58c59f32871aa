// The open-file cache, which all workers share.
#pragma once

#include <condition_variable>
#include <thread>
#include <unordered_map>

#include "nfs/local/files/cached_file.h"
#include "nfs/local/files/closers.h"

namespace nfs::local {

// Holds about `capacity` files. Those that are in use may pass that, and then leave an eighth of it
// for the others. A thread of its own finds idle files, and sleeps without a timer while there are
// none. A file that is held for long is set aside until it is let go, and costs nothing meanwhile.
//
// A file with unsynced writes is synced before it is closed: once the kernel has dropped an inode
// it no longer knows that its write-back failed.
//
// Thread-safe. Nothing here blocks a worker's thread, or makes one file system wait for another.
// Ownership: it must outlive the files that it gives.
class OpenFileCache {
 public:
  OpenFileCache(size_t capacity, WriteVerifierSource& verifier);
  ~OpenFileCache();

  // Null if it is not open.
  CachedFileRef find(const fs::Handle& handle);
  // Likewise, under any export and handle.
  CachedFileRef find(const state::FileKey& key);
  // Gives the file that is already there, if one is.
  CachedFileRef insert(std::shared_ptr<Volume> volume, Located place, const Identified& identified);
  // If not, staying within the capacity takes an insert() on a thread that may block.
  bool has_room_at_once(uint64_t inode);
  void forget(const CachedFile& file);
  // Under every export and handle.
  void forget_deleted(dev_t device, uint64_t inode);
  // Likewise, but it syncs and closes them here and now, unless somebody holds them. Blocks.
  void close_if_idle(dev_t device, uint64_t inode);

  Closers& closers() { return closers_; }
  // How often a file has been looked at, to see whether it can be closed.
  uint64_t visits() const { return visits_; }

 private:
  // Callers get copies of a lease, which keeps `file` alive. A slot that is set aside is in no list
  // and has given up its own copy, so that the lease's end tells when the last caller lets go.
  struct Slot : io::ListNode {
    std::shared_ptr<CachedFile> file;
    CachedFileRef lease;
    std::weak_ptr<CachedFile> lent;  // The same.
    bool used = true;                // Since the last sweep.
    bool sync_is_queued = false;
  };
  using Slots = std::unordered_multimap<uint64_t, Slot>;  // By inode number.

  // A lease's end takes the mutex, so let go of leases and slots only without it.
  struct alignas(64) Shard {
    Slots::iterator place_of(const CachedFile& file);
    void make_youngest(Slot& slot);
    void unlist(Slot& slot);
    // Empty if it is not there.
    Slots::node_type take(const CachedFile& file);

    std::mutex mutex;
    Slots slots;
    io::List<Slot> by_age;
    size_t listed = 0;
  };

  Shard& shard_of(uint64_t inode);
  CachedFileRef find_in(Shard& shard, const fs::Handle& handle);
  CachedFileRef lend(Shard& shard, Slot& slot);
  void take_back(const CachedFile& file);
  bool is_crowded(const Shard& shard, size_t newcomers) const;
  void make_room(Shard& shard, dev_t own_device);
  void close_later(Slots::node_type taken);
  void release_later(CachedFileRef lease);
  void sync_later(dev_t device, std::weak_ptr<CachedFile> file);
  void sync_idle(CachedFile& file);
  void dispose(CachedFile* file);
  void note_occupied();
  void keep_sweeping();
  bool sweep(Shard& shard);

  const size_t shard_capacity_;
  WriteVerifierSource& verifier_;
  std::array<Shard, 16> shards_;
  std::atomic<uint64_t> visits_ = 0;
  Closers closers_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool occupied_ = false;
  bool stopping_ = false;
  std::thread sweeper_;
};

}  // namespace nfs::local
