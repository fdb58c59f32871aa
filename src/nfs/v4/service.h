// NFS versions 4.1 (RFC 8881) and 4.2 (RFC 7862) on directory exports. docs/reference/protocols.md
// describes them.
#pragma once

#include <functional>
#include <memory>

#include "nfs/fs/file_system.h"
#include "nfs/state/state_thread.h"
#include "nfs/v4/wire/owner_names.h"
#include "rpc/dispatch/counters.h"
#include "rpc/dispatch/program.h"

namespace nfs::v4 {

// The most that clients can make the server hold, apart from their locks' ranges.
inline constexpr size_t kMaxStateBytes = 512 << 20;

struct Settings {
  std::string state_dir;
  // Tells this server from every other, and stays the same over restarts.
  uint64_t identity = 0;
  io::Duration lease = std::chrono::seconds(90);
  uint32_t lowest_minor_version = 1;
  uint32_t highest_minor_version = 2;
  size_t max_state_bytes = kMaxStateBytes;
  size_t max_opens = 0;
  size_t max_delegations = 0;
  OwnerDirectory owners;
};

struct Stats {
  struct CountedOperation {
    std::string_view name;
    std::vector<const rpc::ProcedureCounters*> by_worker;  // Borrowed from the service.
  };

  uint64_t clients = 0;
  uint64_t state_bytes = 0;
  uint64_t opens = 0;
  uint64_t delegations = 0;
  uint64_t delegations_granted = 0;
  uint64_t delegations_recalled = 0;
  uint64_t delegations_revoked = 0;
  uint64_t evicted_clients = 0;
  std::vector<CountedOperation> operations;
};

struct SharedState;

// One for the whole server.
//
// Threads: any but the state thread. open() and the destructor block.
// Ownership: it must outlive its programs. The state thread and the exports must outlive it.
class Service {
 public:
  // Clients that held state in the last run are expected in the grace period.
  static io::Result<std::unique_ptr<Service>> open(Settings settings,
                                                   state::StateThread& state_thread);
  ~Service();

  // For the loop that `files` serves. `files` must outlive it.
  std::unique_ptr<rpc::Program> make_program(fs::FileSystem& files);

  // Once clients can reach the server.
  void begin();
  using IsExportedTo =
      std::function<bool(const fs::Handle&, const io::Address& peer, const io::Address& local)>;
  // Call it after a reload. It closes what is no longer exported to its holder, and recalls every
  // delegation, since a client that has one asks nobody's leave.
  void apply_reload(const IsExportedTo& is_exported_to);
  // A share reservation on this inode is in somebody's way. True if expired clients gave it up.
  bool make_way(uint64_t inode);

  // Every client, and those that the grace period waits for. Some hold nothing.
  std::vector<state::Holder> holders() const;
  // Opens and delegations. Locks are in the lock table.
  void for_each_held(const state::VisitHeld& visit) const;
  // Releases all that one of holders() has, for good. Blocks. After an error it keeps all of it.
  io::Result<void> evict(const state::Holder& holder);

  Stats stats() const;

 private:
  class GraceListener;

  Service(std::unique_ptr<SharedState> shared, state::StateThread& state_thread);
  io::Task<> start();
  io::Task<> stop();
  io::Task<> withdraw(const IsExportedTo& is_exported_to);
  io::Task<io::Result<void>> strike_off_and_remove(const std::string& name);

  const std::unique_ptr<SharedState> shared_;
  state::StateThread& state_thread_;
  std::unique_ptr<GraceListener> grace_listener_;
};

}  // namespace nfs::v4
