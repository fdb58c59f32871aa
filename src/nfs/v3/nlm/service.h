// File locks for NFSv3 clients: the network lock manager, version 4. See docs/internals/state.md.
//
// A server opens the service, adds make_program() to each worker, listens over TCP and UDP,
// publishes both, and then awaits begin(). statd calls over UDP, at 127.0.0.1.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/time.h"
#include "nfs/fs/file_system.h"
#include "nfs/state/listing.h"
#include "nfs/v3/nlm/refusing_program.h"
#include "rpc/portmap/look_up.h"

namespace nfs::state {
class StateThread;
}

namespace nfs::v3::nlm {

class DescriptorAllowance;
class LockManager;
class ShareTable;

// For the memory bound. Each lock and wait may have an owner of its own, with the longest names.
inline constexpr size_t kLockBytes = 1024;
inline constexpr size_t kWaitBytes = 6 << 10;   // With the task that tells its client.
inline constexpr size_t kShareBytes = 5 << 10;  // With the file that it keeps open.

// Shares may take a sixteenth of the descriptors, at three each.
constexpr size_t max_shares(size_t descriptor_limit) {
  return std::min<size_t>(descriptor_limit / 48, 16384);
}

struct Settings {
  std::string state_dir;  // It must exist.
  uint16_t port = 0;      // nlm_port, for check().
  // How long a client stays on record after its last lock, to spare the disk.
  io::Duration linger = std::chrono::seconds(5);
  // How long a reclaim or a share waits for a file that cannot be opened just now, and any call for
  // a descriptor.
  io::Duration reclaim_patience = std::chrono::seconds(10);
  uint16_t portmap_port = rpc::portmap::kPort;  // Here and on clients.
  std::string sm_notify = "/usr/sbin/sm-notify";
  size_t descriptor_limit = 1 << 20;  // The process's.
};

struct Stats {
  bool offered = false;  // False: locks are refused, as far as is known.
  bool in_grace = false;
  // Now.
  uint64_t clients = 0;
  uint64_t files = 0;
  uint64_t locks = 0;
  uint64_t waiters = 0;
  uint64_t shares = 0;
  // Since the start.
  uint64_t granted = 0;
  uint64_t denied = 0;   // For a conflict.
  uint64_t refused = 0;  // For a limit, or because locking is not offered.
  uint64_t reclaimed = 0;
  uint64_t client_reboots = 0;
  uint64_t failed_callbacks = 0;
};

using IsExported = std::function<bool(const fs::Handle&)>;

// One for the whole server.
//
// Threads: any but the state thread. open() and the destructor block.
// Ownership: it must outlive its programs, and `state_thread` and the exports must outlive it.
// Destroying it leaves the record that lets clients reclaim their locks from the next server.
class Service {
 public:
  static io::Result<std::unique_ptr<Service>> open(Settings settings,
                                                   state::StateThread& state_thread);
  ~Service();

  // For the calling worker's loop.
  std::unique_ptr<rpc::Program> make_program(fs::FileSystem& file_system);

  // Starts the grace period, if anybody held a lock, and has those clients told. `published` is
  // Publisher::publishes(kProgram), or false with no publisher. Until this is called, locks wait.
  // Calling it again only renews `published`. Gives warnings to log, each with its remedy.
  io::Task<std::vector<std::string>> begin(bool published);

  // The clients that statd watches, or that the grace period waits for. Blocks.
  std::vector<state::Holder> holders() const;
  void for_each_share(const state::VisitHeld& visit) const;

  // These two block, and let go of files on the state thread.
  // Releases all that the client has, for good. After an error nothing has changed.
  io::Result<void> evict(const io::Address& client);
  // Call it after a reload. It releases what is held of exports that have gone. A client that is
  // only shut out keeps what it has: that may be a passing mistake, and it cannot be told.
  void apply_reload(const IsExported& is_exported);

  Stats stats() const;

 private:
  Service(Settings settings, state::StateThread& state_thread,
          std::unique_ptr<LockManager> manager);

  const Settings settings_;
  state::StateThread& state_thread_;
  std::unique_ptr<LockManager> manager_;
  const std::unique_ptr<DescriptorAllowance> descriptors_;
  const std::unique_ptr<ShareTable> shares_;
};

// For `doctor`, whether or not the server runs: what would keep this machine from offering locks
// on `settings.port`, each with its remedy. Empty if nothing would.
io::Task<std::vector<std::string>> check(Settings settings);

}  // namespace nfs::v3::nlm
