// Serves local directories. docs/exports.md describes the behaviour and the stored formats.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "nfs/fs/file_system.h"
#include "nfs/local/export_stats.h"
#include "nfs/local/turns/shares.h"
#include "nfs/state/change_point.h"

namespace nfs::local {

struct LocalExportsSettings {
  std::vector<access::Export> exports;
  std::string state_dir;      // Holds the key that signs handles. Created if missing.
  size_t max_open_files = 0;  // 0: a share of the descriptor limit, as it is at open().
};

class ExportOpener;
struct ExportResources;

// Threads: any. open() and reload() may block.
// Ownership: it must outlive the file systems that it gives.
class LocalExports {
 public:
  static io::Result<std::unique_ptr<LocalExports>> open(const LocalExportsSettings& settings);
  ~LocalExports();

  // Whether this process can keep callers to their own rights. Serve nothing if it cannot.
  static io::Result<void> check_privileges();
  // That, and whether open() would accept this export. It changes nothing.
  static io::Result<void> check(const access::Export& settings);

  // How many files may be held open, within the descriptor limit.
  static size_t max_held_files();
  // On this thread, letting go of an open file will never wait for a disk.
  static void keep_this_thread_from_blocking();

  // Call it on the loop that will use the result, and destroy that there, before the loop.
  std::unique_ptr<fs::FileSystem> file_system();

  // Every change that a client makes to a file passes it.
  state::ChangePoint& change_point();

  // Calls that start afterwards see the new exports. After an error nothing has changed.
  // An export that does not answer keeps its directory, unless it is new or its path has changed.
  // One thread at a time.
  io::Result<void> reload(std::vector<access::Export> exports);

  void set_budget(const DiskBudget& budget);
  ExportStats stats() const;

  // Whether some export has `peer` among its clients.
  bool admits(const io::Address& peer, const io::Address& local) const;

  // Whether the handle is one of a present export's, which has `peer` among its clients.
  bool serves(const fs::Handle& handle, const io::Address& peer, const io::Address& local) const;
  // Tells this server from others. It follows from the key that signs handles.
  uint64_t identity() const;

  // Limits of this process and of the exports' file systems, a line each, for the log.
  std::vector<std::string> notices() const;

 private:
  explicit LocalExports(std::unique_ptr<ExportResources> resources);

  std::unique_ptr<ExportResources> resources_;
  std::unique_ptr<ExportOpener> opener_;
};

}  // namespace nfs::local
