// The exports being served, and which of them a handle or a MOUNT path leads to.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "nfs/local/handles/volume.h"
#include "nfs/local/identity/group_cache.h"

namespace nfs::local {

struct ServedExport {
  access::Export settings;
  std::shared_ptr<Volume> volume;
  std::shared_ptr<GroupCache> groups;  // Null unless the server looks groups up.
};

using ExportTable = std::vector<ServedExport>;

// The one that the handle claims. Its signature is checked when the file is found.
fs::Result<const ServedExport*> export_of_handle(const ExportTable& table,
                                                 const fs::Handle& handle);

// The one whose name is the longest start of `path`. `below` gets the rest of `path`.
fs::Result<const ServedExport*> export_of_path(const ExportTable& table, std::string_view path,
                                               std::vector<std::string_view>& below);

}  // namespace nfs::local
