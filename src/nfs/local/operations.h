// The operations of fs::FileSystem that move no file data, as plain calls. They may block, unless
// the volume never_blocks().
#pragma once

#include "nfs/fs/file_system.h"
#include "nfs/local/operations/admitted_file.h"

namespace nfs::local::operations {

// attributes.cc

fs::Result<void> set_attributes(const Request& request, const fs::Handle& handle,
                                const fs::NewAttributes& wanted,
                                const std::optional<fs::Time>& guard, fs::Change& change);
// Changes them, and syncs nothing.
fs::Result<void> apply_attributes(const Request& request, const FoundFile& file,
                                  const fs::NewAttributes& wanted);
bool changes_anything(const fs::NewAttributes& wanted);
fs::Result<fs::DataRead> read_link(const Request& request, const fs::Handle& handle,
                                   std::span<std::byte> into);
fs::Result<fs::Usage> usage(const Request& request, const fs::Handle& handle);
fs::Result<fs::Limits> limits(const Request& request, const fs::Handle& handle);
fs::Result<fs::LockableFile> open_for_locking(const Request& request, const fs::Handle& handle);

// acls.cc

fs::Result<fs::Acls> get_acls(const Request& request, const fs::Handle& handle);
fs::Result<fs::Attributes> set_acls(const Request& request, const fs::Handle& handle,
                                    const fs::Acl* access, const fs::Acl* defaults);

// look_up.cc

// `below` are the components of a MOUNT path that follow the export's name.
fs::Result<fs::Handle> mount(const Request& request, std::span<const std::string_view> below);
fs::Result<fs::Entry> look_up(const Request& request, const fs::Handle& directory,
                              std::string_view name,
                              std::optional<fs::Attributes>& directory_attributes);
// Never blocks, and checks no permission. Nothing if it takes look_up().
std::optional<fs::Result<fs::Entry>> look_up_at_once(const Request& request,
                                                     const CachedFile& directory,
                                                     std::string_view name);
fs::Result<fs::Listed> list(const Request& request, const fs::Handle& directory, fs::Cookie start,
                            fs::Details details, fs::DirectorySink& sink);

// create.cc

fs::Result<fs::Entry> create(const Request& request, const fs::Handle& directory,
                             std::string_view name, const fs::NewFile& wanted, fs::Change& change);

// links.cc

enum class Removal : bool { kFile, kDirectory };

fs::Result<void> remove(const Request& request, const fs::Handle& directory, std::string_view name,
                        Removal removal, fs::Change& change);

// A name in a directory that is about to change.
struct Place {
  const fs::Handle& directory;
  std::string_view name;
  fs::Change& change;
};

fs::Result<void> rename(const Request& request, const Place& from, const Place& to);
fs::Result<fs::Attributes> link(const Request& request, const fs::Handle& file, const Place& to);

}  // namespace nfs::local::operations
