#include "nfs/v3/mount/table.h"

namespace nfs::v3::mount {

void MountTable::add(Mount mount) {
  const std::lock_guard lock(mutex_);
  std::erase(mounts_, mount);
  mounts_.push_back(std::move(mount));
  if (mounts_.size() > capacity_) mounts_.pop_front();
}

void MountTable::remove(const Mount& mount) {
  const std::lock_guard lock(mutex_);
  std::erase(mounts_, mount);
}

void MountTable::remove_host(const std::string& host) {
  const std::lock_guard lock(mutex_);
  std::erase_if(mounts_, [&](const Mount& mount) { return mount.host == host; });
}

std::vector<Mount> MountTable::list() const {
  const std::lock_guard lock(mutex_);
  return {mounts_.begin(), mounts_.end()};
}

}  // namespace nfs::v3::mount
