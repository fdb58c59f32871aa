// The open-file cache, which all workers share.
#pragma once

#include <condition_variable>
#include <thread>
#include <unordered_map>

#include "nfs/local/files/cached_file.h"

namespace nfs::local {

// Holds at most `capacity` files, and beyond that only those that calls are using. A thread of
// its own closes idle files, and sleeps without a timer while there are none.
//
// A file with unsynced writes is synced before it is closed: once the kernel has dropped an inode
// it no longer knows that its write-back failed.
//
// Thread-safe. Nothing here blocks a worker's thread.
class OpenFileCache {
 public:
  OpenFileCache(size_t capacity, WriteVerifierSource& verifier);
  ~OpenFileCache();

  // Null if it is not open.
  CachedFileRef find(const fs::Handle& handle);
  // Gives the file that is already there, if one is.
  CachedFileRef insert(std::shared_ptr<Volume> volume, Located place, const Identified& identified);
  // If not, staying within the capacity takes an insert() on a thread that may block.
  bool has_room_at_once(uint64_t inode);
  void forget(const CachedFile& file);
  // Under every export and handle.
  void forget_deleted(dev_t device, uint64_t inode);

 private:
  struct Slot : io::ListNode {
    CachedFileRef file;
    bool used = true;  // Since the last sweep.
  };
  using Slots = std::unordered_multimap<uint64_t, Slot>;  // By inode number.

  struct alignas(64) Shard {
    Slot* find(const fs::Handle& handle);
    CachedFileRef take(const CachedFile& file);

    std::mutex mutex;
    Slots slots;
    io::List<Slot> by_age;
  };

  Shard& shard_of(uint64_t inode);
  void make_room(Shard& shard);
  void dispose(CachedFile* file);
  void close_retired();
  void keep_sweeping();
  bool sweep();

  const size_t shard_capacity_;
  WriteVerifierSource& verifier_;
  std::array<Shard, 16> shards_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::unique_ptr<CachedFile>> retired_;  // To be closed where blocking does no harm.
  bool occupied_ = false;
  bool stopping_ = false;
  std::thread sweeper_;
};

}  // namespace nfs::local
