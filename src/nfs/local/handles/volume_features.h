// What an export's file system can do beyond plain files.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "nfs/local/handles/volume.h"

namespace nfs::local {

struct VolumeFeatures {
  bool has_xattrs = false;  // In the "user." namespace.
  bool has_acls = false;
  uint32_t clone_block_bytes = 0;  // 0: not known to clone.
};

// Thread-safe.
class VolumeFeatureCache {
 public:
  // The first call for a volume asks its file system, and may block. It changes nothing there.
  VolumeFeatures of(const std::shared_ptr<Volume>& volume);

 private:
  std::mutex mutex_;
  std::map<std::weak_ptr<Volume>, VolumeFeatures, std::owner_less<>> known_;
};

}  // namespace nfs::local
