// A volume that is open only while clients use it, so that its file system can be unmounted.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "nfs/local/files/closers.h"
#include "nfs/local/handles/volume.h"

namespace nfs::local {

// A worker may be the last to let go of a volume. Closing its root may ask a daemon, or write back
// all of a file system that has been detached.
std::shared_ptr<Volume> closed_off_loop(std::shared_ptr<Volume> volume, dev_t device,
                                        Closers& closers);

// The calls and the open files that use the volume keep it open. Thread-safe.
class OnDemandVolume {
 public:
  OnDemandVolume(const fs::Handle& root, dev_t device) : root_(root), device_(device) {}

  // Null if it is closed. It never blocks.
  std::shared_ptr<Volume> if_open() const;
  // Null if the path no longer leads to it.
  std::shared_ptr<Volume> open(const access::Export& settings, const HandleKey& key,
                               Closers& closers);
  // Whether that has happened.
  bool is_outdated() const { return is_outdated_; }

 private:
  const fs::Handle root_;
  const dev_t device_;
  std::atomic<bool> is_outdated_ = false;
  mutable std::mutex mutex_;
  std::weak_ptr<Volume> volume_;
};

}  // namespace nfs::local
