// One worker's fs::FileSystem on the local exports. Its operations are defined in operations/.
#pragma once

#include "nfs/fs/file_system.h"
#include "nfs/local/export_resources.h"
#include "nfs/local/handles/volume_features.h"
#include "nfs/local/identity/permission_cache.h"
#include "nfs/local/identity/ring_credentials.h"

namespace nfs::local {

class AdmittedFile;

// Threads: only the loop that made it.
class LocalFileSystem : public fs::FileSystem {
 public:
  explicit LocalFileSystem(ExportResources& resources);

  std::vector<access::Export> exports() const override;
  std::vector<fs::ExportRoot> export_roots() const override;
  uint64_t exports_edition() const override { return resources_.exports.edition(); }

  // admitted_file.cc
  io::Task<> learn_name(const access::Caller& caller) override;
  Async<fs::FileRef> resolve(const access::Caller& caller, const fs::Handle& handle,
                             fs::Intent intent = fs::Intent::kLook) override;
  access::Securities securities(const access::Caller& caller, const fs::Handle& handle) override;
  void keep_alive(const fs::FileRef& file, const fs::OpenFile& open) override;

  // open.cc
  Async<fs::OpenFile> open(const fs::FileRef& file, fs::DataAccess access, fs::DataAccess deny,
                           fs::OpenFor purpose) override;
  fs::Result<void> reserve_share(const fs::FileRef& file, fs::OpenFile& open, fs::DataAccess access,
                                 fs::DataAccess deny) override;
  Async<io::Fd> open_for_locks(const fs::FileRef& file, const fs::OpenFile& open) override;

  // quota.cc
  Async<fs::Quota> get_quota(const access::Caller& caller, const fs::FileRef& file,
                             fs::QuotaOwner owner) override;

  // read_write.cc
  Async<fs::DataRead> read(const fs::FileRef& file, const fs::OpenFile& open, uint64_t offset,
                           std::span<std::byte> into) override;
  Async<fs::DataWritten> write(const fs::FileRef& file, const fs::OpenFile& open, uint64_t offset,
                               std::span<const std::byte> data, fs::Stability stability,
                               fs::Change& change) override;
  Async<fs::WriteVerifier> commit(const fs::FileRef& file, const fs::OpenFile& open,
                                  fs::Change& change) override;

  // space.cc
  Async<void> change_space(const fs::FileRef& file, const fs::OpenFile& open, fs::Extent extent,
                           fs::Space space) override;
  Async<fs::Sought> seek(const fs::FileRef& file, const fs::OpenFile& open, uint64_t offset,
                         fs::Content content) override;

  // copy_clone.cc
  Async<fs::Copied> copy(const fs::Transfer& transfer) override;
  Async<void> clone(const fs::Transfer& transfer) override;

  // lease.cc
  Async<std::unique_ptr<fs::ReadLease>> lease(const fs::FileRef& file, const fs::OpenFile& open,
                                              std::function<void()> on_break) override;

  // xattrs.cc
  Async<std::vector<std::byte>> get_xattr(const fs::FileRef& file, std::string_view name) override;
  Async<std::vector<std::string>> list_xattrs(const fs::FileRef& file) override;
  Async<void> set_xattr(const fs::FileRef& file, std::string_view name,
                        std::span<const std::byte> value, fs::XattrMode mode,
                        fs::Change& change) override;
  Async<void> remove_xattr(const fs::FileRef& file, std::string_view name,
                           fs::Change& change) override;

  // inspect.cc
  Async<fs::FileInfo> get_attributes(const fs::FileRef& file, fs::AttributeMask mask) override;
  Async<fs::Granted> access(const fs::FileRef& file, fs::Rights wanted) override;
  Async<fs::DataRead> read_link(const fs::FileRef& link, std::span<std::byte> into) override;

  // attributes.cc
  Async<void> set_attributes(const fs::FileRef& file, const fs::NewAttributes& attributes,
                             const std::optional<fs::Time>& guard, fs::Change& change) override;

  // acls.cc
  Async<fs::Attributes> set_acls(const fs::FileRef& file, const fs::Acl* access,
                                 const fs::Acl* defaults) override;

  // mount_path.cc
  Async<fs::Handle> mount(const access::Caller& caller, std::string_view path) override;

  // look_up.cc
  Async<fs::Entry> look_up(const fs::FileRef& directory, std::string_view name,
                           std::optional<fs::Attributes>& directory_attributes) override;

  // listing.cc
  Async<fs::Listed> list(const fs::FileRef& directory, fs::Cookie start, fs::Details details,
                         fs::DirectorySink& sink) override;

  // create.cc
  Async<fs::Created> create(const fs::FileRef& directory, std::string_view name,
                            const fs::NewFile& file, fs::Change& change) override;

  // rename_remove.cc
  Async<void> remove(const fs::FileRef& directory, std::string_view name,
                     fs::Change& change) override;
  Async<void> remove_directory(const fs::FileRef& directory, std::string_view name,
                               fs::Change& change) override;
  Async<void> rename(const fs::FileRef& from_directory, std::string_view from_name,
                     const fs::FileRef& to_directory, std::string_view to_name,
                     fs::Change& from_change, fs::Change& to_change) override;
  Async<fs::Attributes> link(const fs::FileRef& file, const fs::FileRef& directory,
                             std::string_view name, fs::Change& change) override;

 protected:
  const ExportTable& export_table() { return *exports_.current(); }
  OpenFileCache& open_files() const { return resources_.open_files; }

 private:
  // nesting.cc
  fs::Failure failure_without_export(const ExportTable& table, const fs::Handle& handle,
                                     fs::Failure failure);
  Async<void> finish_resolving(AdmittedFile& file);
  Async<fs::FileRef> cross(const AdmittedFile& from, const MountPoint& point);
  Async<fs::Entry> entry_of(const fs::FileRef& file);
  Async<fs::Entry> entry_of(const access::Caller& caller, const fs::Handle& handle);
  Async<fs::Entry> look_up_mount_point(const AdmittedFile& directory, std::string_view name);
  Async<fs::Entry> look_up_in_covered(const AdmittedFile& directory, std::string_view name);
  Async<fs::FileInfo> describe_covered(const AdmittedFile& file, fs::AttributeMask mask);
  Async<fs::Granted> access_covered(const AdmittedFile& file, fs::Rights wanted);
  Async<fs::Listed> list_covered(const AdmittedFile& directory, fs::Cookie start,
                                 fs::DirectorySink& sink);

  ExportResources& resources_;
  access::WorkerCopy<ExportTable> exports_;
  PermissionCache permissions_;
  VolumeFeatureCache volume_features_;
  io::Ring* const ring_ = io::Loop::current().ring();  // Null where io_uring is forbidden.
  std::optional<RingCredentials> ring_credentials_;    // If there is a ring.
};

}  // namespace nfs::local
