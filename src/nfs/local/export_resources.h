// What all workers share.
#pragma once

#include "nfs/access/reloadable.h"
#include "nfs/local/files/open_file_cache.h"
#include "nfs/local/identity/group_cache.h"
#include "nfs/local/identity/identity.h"
#include "nfs/state/change_point.h"

namespace nfs::local {

struct ServedExport {
  access::Export settings;
  std::shared_ptr<Volume> volume;
  std::shared_ptr<GroupCache> groups;  // Null unless the server looks groups up.
};

using ExportTable = std::vector<ServedExport>;

struct ExportResources {
  ExportResources(const LocalExportsSettings& settings, const HandleKey& handle_key,
                  size_t max_open_files)
      : state_dir(settings.state_dir),
        kernel_handles(settings.kernel_handles),
        key(handle_key),
        nodes(max_open_files, verifier) {}

  const std::string state_dir;
  const KernelHandles kernel_handles;
  const HandleKey key;
  std::string key_notice;  // Set before any worker starts.
  const ServerIdentity self = ServerIdentity::of_this_thread();
  WriteVerifierSource verifier;
  state::ChangeCounters changes;
  OpenFileCache nodes;
  access::Reloadable<ExportTable> exports;
};

}  // namespace nfs::local
