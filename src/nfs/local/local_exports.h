// Serves local directories. docs/reference/file-systems.md describes the behaviour.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "nfs/fs/file_system.h"
#include "nfs/local/export_stats.h"
#include "nfs/local/file_place.h"
#include "nfs/local/mounts/mount_watcher.h"
#include "nfs/local/turns/shares.h"
#include "nfs/state/change_point.h"

namespace nfs::local {

struct LocalExportsSettings {
  std::vector<access::Export> exports;  // Several rules may have one name, with one path.
  std::string state_dir;                // Holds the key that signs handles. Created if missing.
  size_t max_open_files = 0;            // 0: a share of the descriptor limit, as it is at open().
  std::shared_ptr<access::ClientNames> names;  // Its name service is used. Null: the system's.
};

// Where a file is, for people.
struct Whereabouts {
  std::string export_name;  // Empty unless the export is served.
  std::string path;         // On this machine. Empty if it is not known.
  uint64_t inode = 0;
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
  // That, and whether this export could be served now. It changes nothing.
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
  // An export whose directory cannot be had is no error: its clients wait until it can. One that
  // does not answer keeps the directory that it had.
  io::Result<void> reload(std::vector<access::Export> exports);
  // Follows what has been mounted and unmounted, tries the unavailable exports again, and logs what
  // has changed. True if some handles that serves() accepted may no longer be.
  io::Result<bool> refresh();
  // Has that done whenever it is due, for as long as the result lasts. One at a time.
  // `on_withdrawal` is called after a refresh that gave true, on a thread that may block.
  io::Result<std::unique_ptr<MountWatcher>> watch(std::function<void()> on_withdrawal);

  void set_budget(const DiskBudget& budget);
  ExportStats stats() const;
  FilePlace place_of(const fs::Handle& handle) const {
    return local::place_of(*resources_, handle);
  }

  // Whether some export has `peer` among its clients.
  bool admits(const io::Address& peer, const io::Address& local) const;
  // Whether that may change when the look-up of its name ends.
  bool awaits_name(const io::Address& peer, const io::Address& local) const;

  // Whether the handle is one of a present export's, which has `peer` among its clients, or may be
  // of one that is not available.
  bool serves(const fs::Handle& handle, const io::Address& peer, const io::Address& local) const;
  // The same, whoever its clients are.
  bool has_export_of(const fs::Handle& handle) const;
  // `path` is what io::path_of_descriptor() gave for the file. It never blocks.
  Whereabouts whereabouts(const fs::Handle& handle, std::string path) const;
  // Tells this server from others. It follows from the key that signs handles.
  uint64_t identity() const;

  // Limits of this process and of the exports' file systems, a line each, for the log.
  std::vector<std::string> notices() const;

 private:
  explicit LocalExports(std::unique_ptr<ExportResources> resources);

  std::unique_ptr<ExportResources> resources_;
  std::mutex opener_mutex_;  // Held until its table is in force.
  std::unique_ptr<ExportOpener> opener_;
  std::shared_ptr<access::ClientNames> names_;
};

}  // namespace nfs::local
