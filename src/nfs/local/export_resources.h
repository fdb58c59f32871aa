// What all workers share in serving local exports.
#pragma once

#include "nfs/access/reloadable.h"
#include "nfs/local/export_table.h"
#include "nfs/local/files/open_file_cache.h"
#include "nfs/local/identity/identity.h"
#include "nfs/local/leases/lease_table.h"
#include "nfs/local/mounts/mount_watcher.h"
#include "nfs/local/turns/disk_scheduler.h"
#include "nfs/state/change_point.h"

namespace nfs::local {

// Thread-safe.
struct ExportResources {
  ExportResources(std::string state_folder, const HandleKey& handle_key, size_t max_open_files)
      : state_dir(std::move(state_folder)), key(handle_key), open_files(max_open_files, verifier) {}

  const std::string state_dir;
  const HandleKey key;
  std::string key_notice;  // Set before any worker starts.
  const ServerIdentity server = ServerIdentity::of_this_thread();
  DiskScheduler disks;
  io::BlockingPool group_threads{GroupCache::kMaxThreads};
  WriteVerifierSource verifier;
  state::ChangePoint changes;
  OpenFileCache open_files;
  access::Reloadable<ExportTable> exports;
  RefreshRequests refreshes;
  LeaseTable leases{changes};
};

}  // namespace nfs::local
