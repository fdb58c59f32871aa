// A file that the server holds open.
#pragma once

#include "io/file.h"
#include "nfs/fs/open_file.h"
#include "nfs/local/files/data_descriptors.h"
#include "nfs/local/files/listing_cookies.h"
#include "nfs/local/files/shared_sync.h"
#include "nfs/local/files/sync_queue.h"
#include "nfs/local/handles/volume.h"
#include "nfs/state/change_point.h"
#include "nfs/state/share_reservations.h"

namespace nfs::local {

// Says which file it is, and holds the parts that work on it. Thread-safe.
class CachedFile final : public fs::OpenFile::Pin {
 public:
  static constexpr size_t kMaxDescriptors = 3;

  CachedFile(std::shared_ptr<Volume> volume, Located place, const Identified& file,
             WriteVerifierSource& verifier);

  const fs::Handle& handle() const { return handle_; }
  Volume& volume() const { return *volume_; }
  int fd() const { return place_.fd.get(); }  // O_PATH.
  unsigned depth() const { return place_.depth; }
  dev_t device() const { return device_; }
  uint64_t inode() const override { return inode_; }
  std::string path() const override { return io::path_of_descriptor(fd()); }
  uint64_t serial() const { return serial_; }  // No other CachedFile has had it.
  state::FileKey key() const { return {device_, inode_}; }
  bool is_root() const { return volume_->is_root(device_, inode_); }
  OpenName name_in(std::string_view name) const { return {fd(), {inode_, name}}; }

  fs::Attributes attributes_from(const struct stat& status) const;
  // These two block only without FileSystemQuirks::quick_status.
  fs::Result<fs::Attributes> attributes() const;
  // kStale if the file may have been deleted, or a directory moved: locate it anew. On a worker's
  // thread, a very deep directory is kWouldBlock.
  fs::Result<fs::Attributes> attributes_if_in_place() const;

  DataDescriptors& data() { return data_; }
  const DataDescriptors& data() const { return data_; }
  state::ShareReservations& shares() { return *shares_; }
  // For the same file under another export. Call it before any other thread has this one.
  void use_shares_of(const CachedFile& same_file) {
    shares_ = same_file.shares_;
    attribute_mutex_ = same_file.attribute_mutex_;
  }
  SyncQueue& syncs() { return syncs_; }
  SharedSync& metadata_sync() { return metadata_sync_; }
  ListingCookies& cookies() { return cookies_; }
  // For a directory to which the server has just added an entry.
  void note_added(std::string_view name, uint64_t inode);
  // Held while attributes are set.
  std::recursive_mutex& attribute_mutex() { return *attribute_mutex_; }

  // Syncs any unsynced writes. Blocks.
  void flush() { syncs_.flush(data_.writer()); }

  // Whether the kernel has the file's ACL in memory. PermissionCache sees to that.
  std::atomic<bool> acl_is_loaded = false;

 private:
  void close(fs::DataAccess access, fs::DataAccess deny, fs::OpenFor purpose) override {
    shares_->remove({access, deny}, purpose);
  }

  const std::shared_ptr<Volume> volume_;
  const Located place_;
  const fs::Handle handle_;
  const dev_t device_;
  const uint64_t inode_;
  const uint64_t file_id_;
  const uint64_t serial_;
  std::shared_ptr<std::recursive_mutex> attribute_mutex_ = std::make_shared<std::recursive_mutex>();
  DataDescriptors data_;
  std::shared_ptr<state::ShareReservations> shares_ = std::make_shared<state::ShareReservations>();
  SyncQueue syncs_;
  SharedSync metadata_sync_;
  ListingCookies cookies_;
};

using CachedFileRef = std::shared_ptr<CachedFile>;

// A file as a call found it.
struct FoundFile {
  CachedFileRef cached;
  fs::Attributes attributes;
  state::ChangeMark mark;  // From just before `attributes` were read.
};

}  // namespace nfs::local
