// A file that the server holds open.
#pragma once

#include "nfs/local/files/listing_cookies.h"
#include "nfs/local/files/sync_queue.h"
#include "nfs/local/handles/volume.h"

namespace nfs::local {

enum class Use : uint8_t { kRead, kWrite };

// Its descriptors are the server's and give nobody any right: each call checks its own caller.
// Thread-safe.
class CachedFile {
 public:
  static constexpr size_t kMaxDescriptors = 3;

  CachedFile(std::shared_ptr<Volume> volume, Located place, const Identified& file,
             WriteVerifierSource& verifier);
  ~CachedFile();

  const fs::Handle& handle() const { return handle_; }
  Volume& volume() const { return *volume_; }
  int fd() const { return place_.fd.get(); }  // O_PATH.
  unsigned depth() const { return place_.depth; }
  dev_t device() const { return device_; }
  uint64_t inode() const { return inode_; }
  uint64_t serial() const { return serial_; }  // No other node has had it.
  bool is_root() const { return volume_->is_root(device_, inode_); }

  // These two block only without FileSystemQuirks::quick_status.
  fs::Result<fs::Attributes> attributes() const;
  // kStale if the file may have been deleted, or a directory moved: locate it anew.
  fs::Result<fs::Attributes> attributes_if_in_place() const;

  // -1 until open_data() or adopt_writer().
  int data_fd(Use use) const { return data_fds_[static_cast<size_t>(use)].load(); }
  // For a regular file. Call these two as the server; they may block.
  fs::Result<int> open_data(Use use);
  fs::Result<io::Fd> open_description(int flags);
  void adopt_writer(io::Fd writer) { adopt(Use::kWrite, std::move(writer)); }

  // Has the kernel cache the file's ACL, so that checking a permission cannot block.
  void load_permissions();
  bool permissions_loaded() const { return permissions_loaded_; }

  SyncQueue& syncs() { return syncs_; }
  // Syncs any unsynced writes. Blocks.
  void flush() { syncs_.flush(data_fd(Use::kWrite)); }
  ListingCookies& names() { return names_; }
  // Held while attributes are set.
  std::recursive_mutex& attribute_mutex() { return attribute_mutex_; }

  // A descriptor for writing keeps the file from being executed, so reads must not keep it open.
  void note_writer_used() { writer_used_.store(true, std::memory_order_relaxed); }
  // Since this was last asked.
  bool has_idle_writer() { return !writer_used_.exchange(false) && data_fd(Use::kWrite) >= 0; }

 private:
  int adopt(Use use, io::Fd fd);
  io::Fd open_despite_mode(int flags);

  const std::shared_ptr<Volume> volume_;
  const Located place_;
  const fs::Handle handle_;
  const dev_t device_;
  const uint64_t inode_;
  const uint64_t file_id_;
  const uint64_t serial_;
  std::array<std::atomic<int>, 2> data_fds_{-1, -1};
  std::atomic<bool> permissions_loaded_;
  std::atomic<bool> writer_used_ = true;
  std::recursive_mutex attribute_mutex_;
  SyncQueue syncs_;
  ListingCookies names_;
};

using CachedFileRef = std::shared_ptr<CachedFile>;

// A node, and its attributes when the call reached it.
struct FoundFile {
  CachedFileRef node;
  fs::Attributes attributes;
};

inline constexpr const char* kAccessAclName = "system.posix_acl_access";
inline constexpr const char* kDefaultAclName = "system.posix_acl_default";

}  // namespace nfs::local
