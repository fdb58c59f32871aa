// A LocalFileSystem that tells the audit log of mounts, refusals and changes.
#pragma once

#include "nfs/local/local_file_system.h"
#include "rpc/audit/event.h"

namespace nfs::local {

// While the log is off, each function gives the very task of the one that it overrides.
class AuditedFileSystem final : public LocalFileSystem {
 public:
  using LocalFileSystem::LocalFileSystem;

  Async<fs::Handle> mount(const access::Caller& caller, std::string_view path) override;
  Async<fs::FileRef> resolve(const access::Caller& caller, const fs::Handle& handle,
                             fs::Intent intent) override;
  Async<fs::OpenFile> open(const fs::FileRef& file, fs::DataAccess access, fs::DataAccess deny,
                           fs::OpenFor purpose) override;
  Async<fs::DataWritten> write(const fs::FileRef& file, const fs::OpenFile& open, uint64_t offset,
                               std::span<const std::byte> data, fs::Stability stability,
                               fs::Change& change) override;
  Async<void> change_space(const fs::FileRef& file, const fs::OpenFile& open, fs::Extent extent,
                           fs::Space space) override;
  Async<fs::Copied> copy(const fs::Transfer& transfer) override;
  Async<void> clone(const fs::Transfer& transfer) override;
  Async<void> set_attributes(const fs::FileRef& file, const fs::NewAttributes& attributes,
                             const std::optional<fs::Time>& guard, fs::Change& change) override;
  Async<fs::Attributes> set_acls(const fs::FileRef& file, const fs::Acl* access,
                                 const fs::Acl* defaults) override;
  Async<void> set_xattr(const fs::FileRef& file, std::string_view name,
                        std::span<const std::byte> value, fs::XattrMode mode,
                        fs::Change& change) override;
  Async<void> remove_xattr(const fs::FileRef& file, std::string_view name,
                           fs::Change& change) override;
  Async<fs::Created> create(const fs::FileRef& directory, std::string_view name,
                            const fs::NewFile& file, fs::Change& change) override;
  Async<void> remove(const fs::FileRef& directory, std::string_view name,
                     fs::Change& change) override;
  Async<void> remove_directory(const fs::FileRef& directory, std::string_view name,
                               fs::Change& change) override;
  Async<void> rename(const fs::FileRef& from_directory, std::string_view from_name,
                     const fs::FileRef& to_directory, std::string_view to_name,
                     fs::Change& from_change, fs::Change& to_change) override;
  Async<fs::Attributes> link(const fs::FileRef& file, const fs::FileRef& directory,
                             std::string_view name, fs::Change& change) override;

 private:
  // A file, or with a name an entry of a directory.
  struct Subject {
    const fs::FileRef* file = nullptr;
    std::optional<std::string_view> name;
  };

  struct Act {
    std::string_view operation;
    Subject subject;
    Subject to;
    std::vector<rpc::audit::Detail> details;
    std::optional<uint64_t> bytes;  // With these, it is one that repeats.
  };

  template <class T>
  Async<T> audited(Async<T> task, Act act);
  Async<fs::Handle> audited_mount(const access::Caller& caller, std::string_view path);
  Async<fs::FileRef> audited_resolve(const access::Caller& caller, const fs::Handle& handle,
                                     fs::Intent intent);
  Async<fs::OpenFile> audited_open(Async<fs::OpenFile> task, const fs::FileRef& file);

  void record(Act act, std::optional<fs::Failure> failure);
  rpc::audit::Place place_of(const Subject& subject) const;
  rpc::audit::Place place_of(const ServedExport& served, const fs::Handle& handle,
                             CachedFileRef file) const;
};

}  // namespace nfs::local
