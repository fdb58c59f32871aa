// Who has mounted what, for `showmount -a`.
#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <vector>

namespace nfs::v3::mount {

struct Mount {
  std::string host;
  std::string path;
  bool operator==(const Mount&) const = default;
};

// Only a hint, which grants nothing: clients that crash never unmount, and a restart empties it.
// When it is full, the oldest mount is forgotten.
//
// Threads: any. One is shared by all workers.
class MountTable {
 public:
  static constexpr size_t kDefaultCapacity = 4096;

  MountTable() = default;
  explicit MountTable(size_t capacity) : capacity_(capacity) {}

  void add(Mount mount);
  void remove(const Mount& mount);
  void remove_host(const std::string& host);
  // Oldest first.
  std::vector<Mount> list() const;

 private:
  const size_t capacity_ = kDefaultCapacity;
  mutable std::mutex mutex_;
  std::deque<Mount> mounts_;
};

}  // namespace nfs::v3::mount
