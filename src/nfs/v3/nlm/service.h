// File locks for NFSv3 clients: the network lock manager, version 4. See docs/locking.md.
//
// A server opens the service, adds make_program() to each worker, listens, publishes offers(), and
// then awaits begin().
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/blocking_pool.h"
#include "nfs/fs/file_system.h"
#include "nfs/v3/nlm/refusing_program.h"
#include "rpc/portmap/publisher.h"

namespace nfs::v3::nlm {

struct Settings {
  std::string state_dir;  // It must exist.
  uint16_t port = 0;      // nlm_port. The status monitor calls back on it, over loopback UDP.
  io::Duration grace = std::chrono::seconds(45);
  size_t max_locks_per_client = 16384;
  size_t max_waiters_per_client = 1024;
  // How long a client stays on record after its last lock, to spare the disk.
  io::Duration linger = std::chrono::seconds(5);
  // How long a reclaim waits for a file that cannot be opened just now.
  io::Duration reclaim_patience = std::chrono::seconds(10);
  uint16_t portmap_port = rpc::portmap::kPort;  // Here and on clients.
  std::string sm_notify = "/usr/sbin/sm-notify";
};

struct Stats {
  bool offered = false;  // False: locks are refused, as far as is known.
  bool in_grace = false;
  // Now.
  uint64_t clients = 0;
  uint64_t files = 0;
  uint64_t locks = 0;
  uint64_t waiters = 0;
  // Since the start.
  uint64_t granted = 0;
  uint64_t denied = 0;   // For a conflict.
  uint64_t refused = 0;  // For a limit, or because locking is not offered.
  uint64_t reclaimed = 0;
  uint64_t client_reboots = 0;
  uint64_t failed_callbacks = 0;
};

// One for the whole server. It keeps the locks on a thread of its own, so no worker waits for one.
//
// Threads: any.
// Ownership: it must outlive its programs, and `blocking` must outlive it. Destroying it releases
// every lock, and leaves the record that lets clients reclaim them from the next server.
class Service {
 public:
  static io::Result<std::unique_ptr<Service>> open(Settings settings, io::BlockingPool& blocking);
  ~Service();

  // For the calling worker's loop.
  std::unique_ptr<rpc::Program> make_program(fs::FileSystem& file_system);

  // All that must be published for locking, given the TCP port that was bound for it.
  std::vector<rpc::portmap::Offer> offers(uint16_t tcp_port) const;

  // Starts the grace period, if anybody held a lock, and has those clients told. `published` is
  // Publisher::publishes(kProgram), or false with no publisher. Until this is called, locks wait.
  // Calling it again only renews `published`. Gives warnings to log, each with its remedy.
  io::Task<std::vector<std::string>> begin(bool published);

  Stats stats() const;

 private:
  class Thread;
  explicit Service(std::unique_ptr<Thread> thread);

  std::unique_ptr<Thread> thread_;
};

// For `doctor`, whether or not the server runs: what would keep this machine from offering locks
// on `settings.port`, each with its remedy. Empty if nothing would.
io::Task<std::vector<std::string>> check(Settings settings);

}  // namespace nfs::v3::nlm
