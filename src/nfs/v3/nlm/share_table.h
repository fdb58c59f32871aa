// The files that Windows clients have opened with SHARE.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "io/address.h"
#include "nfs/fs/open_file.h"
#include "nfs/state/listing.h"

namespace nfs::v3::nlm {

// It only keeps them open. Conflicts are the file's to find: see FileSystem::reserve_share().
//
// Threads: any on which letting go of a file does not block, such as a worker's.
// Ownership: the exports must outlive it.
class ShareTable {
 public:
  // One of a host's shares.
  struct Key {
    fs::Handle file;
    std::string owner;  // A short name.
    auto operator<=>(const Key&) const = default;
  };

  // Must not call the table.
  using Reserve = std::function<fs::Result<void>(fs::OpenFile& open)>;

  // One host may have half of them.
  explicit ShareTable(size_t max_shares) : max_shares_(max_shares) {}

  // Calls `reserve` on the share's open file, which is `opened` if the share is new. Gives its
  // result, or kNoSpace if there is no room for a new one.
  fs::Result<void> set(const io::Address& client, const Key& key, fs::OpenFile opened,
                       const Reserve& reserve);
  void remove(const io::Host& host, const Key& key);
  void remove_host(const io::Host& host);
  // Gives how many have gone.
  size_t remove_unless(const std::function<bool(const fs::Handle&)>& is_exported);

  void for_each(const state::VisitHeld& visit) const;
  std::set<fs::Handle> files_of(const io::Host& host) const;
  size_t size() const;

 private:
  struct Share {
    fs::OpenFile open;
    io::Address client;
  };
  using Shares = std::map<Key, Share>;

  const size_t max_shares_;
  mutable std::mutex mutex_;
  std::map<io::Host, Shares> hosts_;  // None is empty.
  size_t size_ = 0;
};

}  // namespace nfs::v3::nlm
