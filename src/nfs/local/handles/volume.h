// One exported directory tree: from files to handles, and back.
#pragma once

#include <sys/stat.h>

#include <memory>
#include <unordered_set>

#include "nfs/access/export_policy.h"
#include "nfs/local/handles/catalogued_files.h"
#include "nfs/local/handles/export_boundary.h"
#include "nfs/local/handles/file_system_quirks.h"
#include "nfs/local/handles/handle_format.h"
#include "nfs/local/handles/inode_search.h"

namespace nfs::local {

struct Identified {
  fs::Entry entry;
  dev_t device = 0;
  uint64_t inode = 0;         // As in the handle. With a catalog, it is the id there.
  uint64_t kernel_inode = 0;  // As stat gives it just now.
};

// Thread-safe. Its calls may block, unless they say otherwise,
// or it is in memory and opens_handles().
class Volume {
 public:
  static io::Result<std::shared_ptr<Volume>> open(const access::Export& settings,
                                                  const HandleKey& key);

  ExportId id() const { return id_; }
  const FileSystemQuirks& quirks() const { return quirks_; }
  const HandleKey& key() const { return key_; }
  int root_fd() const { return root_.get(); }
  const fs::Handle& root_handle() const { return root_handle_; }
  bool is_root(dev_t device, uint64_t inode) const;
  bool is_same_as(const Volume& other) const;
  bool opens_handles() const { return opens_handles_; }
  // Null where the file system's own ids last. If not, tell it of every change to a name.
  CataloguedFiles* catalogued() const { return catalogued_.get(); }
  // Of the directory that a mount covers, given the number in its parent's listing.
  uint64_t covered_inode(const EntryName& where, uint64_t listed) const;
  // Without a catalog, these lock nothing.
  NameLock lock_name(const EntryName& name) const { return lock_names(name, name); }
  NameLock lock_names(const EntryName& name, const EntryName& other) const;

  // Of the file that was opened at `where`, whose lock has been held since before that.
  // kAccessDenied for what is mounted inside the export.
  fs::Result<Identified> identify(int fd, const EntryName& where);
  // Of the file that locate() gave for `handle`.
  fs::Result<Identified> identify(int fd, const fs::Handle& handle);
  // These keep the fallback's hints, and do nothing where the kernel opens handles.
  void saw(uint64_t inode, uint64_t parent, std::string_view name);
  void saw_deleted(const fs::Handle& handle);

  // Checks the signature, and that a directory is inside the export. Call it as the server. On a
  // worker's thread, a deep directory is kWouldBlock.
  fs::Result<Located> locate(const fs::Handle& handle);
  // Likewise, for a directory that was located earlier. It may be kStale for having moved at all.
  fs::Result<void> check_in_place(const fs::Handle& handle, const Located& directory);

 private:
  Volume(io::Fd root, const struct statx& status, FileSystemQuirks quirks, const HandleKey& key);

  fs::Result<void> choose_proof();
  io::Result<void> open_catalog(const access::Export& settings, const struct statx& root);
  bool keeps_hints() const;
  Identified describe(const struct statx& status, const fs::Handle& handle, uint64_t file_id) const;
  fs::Result<Identified> identify_by_proof(int fd, const struct statx& status);
  std::string root_mark() const;
  bool needs_unique_inodes() const;
  bool is_inside(const struct statx& status) const;
  fs::Result<Proof> kernel_proof(int fd) const;
  Proof birth_proof(const struct statx& status);
  fs::Result<void> check_inside(int fd, struct statx& status) const;
  fs::Result<void> check_named_by(const HandleFields& fields, int fd) const;
  uint64_t file_id(uint64_t inode, const Proof& proof) const;
  io::Fd open_by_proof(const Proof& proof) const;

  const io::Fd root_;
  const dev_t root_device_;
  const uint64_t root_inode_;
  const uint64_t mount_id_;
  const FileSystemQuirks quirks_;
  const HandleKey key_;
  const ExportBoundary boundary_;
  ExportId id_{};
  Proof root_proof_;
  fs::Handle root_handle_;
  bool opens_handles_ = false;
  uint64_t upper_layer_birth_ns_ = 0;
  InodeSearch inode_search_;
  std::unique_ptr<CataloguedFiles> catalogued_;

  // An overlay's file is born again when it is copied up, but should keep its handle.
  std::mutex lower_mutex_;
  std::unordered_set<uint64_t> lower_inodes_;
};

}  // namespace nfs::local
