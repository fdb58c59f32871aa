// Cookies for directories whose own offsets may shift as entries come and go.
#pragma once

#include <functional>
#include <mutex>

#include "nfs/fs/types.h"
#include "nfs/local/files/name_index.h"
#include "nfs/local/handles/handle_key.h"

namespace nfs::local {

// Lists a directory's names in the order of their hashes, which are the cookies. A cookie therefore
// outlasts the index, and the server. The index of an unfinished listing outlasts this.
// Thread-safe.
class ListingCookies {
 public:
  // Returns false to end the listing.
  using Visit = std::function<bool(const char* name, uint64_t inode, fs::Cookie next)>;

  // The arguments must outlive this.
  ListingCookies(const fs::Handle& directory, const HandleKey& key,
                 NameIndexes& indexes = NameIndexes::of_process())
      : directory_(directory), key_(key), indexes_(indexes) {}
  ~ListingCookies();

  // `stream` is the directory, open for reading; `changed` is its time of last change, if every
  // change is sure to move that. True if the listing reached the end. Blocks.
  fs::Result<bool> list(int stream, const std::optional<fs::Time>& changed, fs::Cookie start,
                        const Visit& visit);

  // Never waits for a listing.
  void note_added(std::string_view name, uint64_t inode);

 private:
  fs::Cookie cookie_of(std::string_view name) const;
  fs::Result<NameIndexes::Ref> build(int stream, const std::optional<fs::Time>& changed,
                                     fs::Cookie position);
  bool visit_all(NameIndex& index, fs::Cookie position, const Visit& visit);

  const fs::Handle& directory_;
  const HandleKey& key_;
  NameIndexes& indexes_;
  std::mutex mutex_;  // So that calls share a build.
  bool has_listed_ = false;
};

}  // namespace nfs::local
