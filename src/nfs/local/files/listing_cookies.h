// Cookies for directories whose own offsets shift as entries come and go: tmpfs and overlayfs.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "io/time.h"
#include "nfs/fs/types.h"
#include "nfs/local/handles/handle_key.h"

namespace nfs::local {

// A directory's names in the order of their hashes, which are the cookies. A cookie therefore
// outlasts the index, and the server. Thread-safe.
class ListingCookies {
 public:
  // Returns false to end the listing.
  using Visit = std::function<bool(const char* name, uint64_t inode, fs::Cookie next)>;

  // `stream` is the directory, newly opened; `changed` is its time of last change. True if the
  // listing reached the end. Blocks.
  fs::Result<bool> list(int stream, const fs::Time& changed, fs::Cookie start, const HandleKey& key,
                        const Visit& visit);

  // Never waits for a listing.
  void note_added(std::string_view name, uint64_t inode);

 private:
  struct Named {
    std::string name;
    uint64_t inode;
  };

  fs::Result<void> rebuild(int stream, const fs::Time& changed, const HandleKey& key);
  void insert(Named entry, const HandleKey& key);
  std::vector<Named> take_added();

  std::mutex mutex_;
  std::multimap<fs::Cookie, Named> entries_;
  std::optional<fs::Time> exact_at_;  // The time of change for which `entries_` is exact.
  io::Clock::time_point next_rebuild_;

  std::atomic<bool> in_use_ = false;
  std::mutex added_mutex_;
  std::vector<Named> added_;
};

}  // namespace nfs::local
