// NLM's answers to TEST, LOCK, CANCEL and UNLOCK, from the lock table and the grace period.
#pragma once

#include "nfs/state/server_state.h"
#include "nfs/v3/nlm/granter.h"
#include "nfs/v3/nlm/monitored_clients.h"

namespace nfs::v3::nlm {

// Threads: only the state thread.
// Ownership: `server` and `clients` must outlive it. Its waiters may outlive it and `granter`.
class LockRules {
 public:
  LockRules(state::ServerState& server, MonitoredClients& clients, std::weak_ptr<Granter> granter)
      : locks_(server.locks()),
        grace_(server.grace()),
        clients_(clients),
        granter_(std::move(granter)) {}

  // Whether the portmapper names this lock manager. Until that is known, new locks wait.
  void set_published(bool published) { published_ = published; }
  bool is_published() const { return published_ == true; }

  // The caller has passed the export's checks. `fd` is the file, for TEST and LOCK, and is
  // left to the caller if the table is not asked. `admitted`: the caller has a
  // GracePeriod::Reclaim.
  io::Task<LockResults> decide(const Route& route, const LockArguments& request, io::Fd& fd,
                               bool admitted);

 private:
  std::optional<LockStatus> obstacle(const LockArguments& request, const state::LockRequest& wanted,
                                     bool admitted) const;
  io::Task<LockResults> test(const state::LockRequest& wanted, io::Fd& fd);
  io::Task<LockStatus> lock(const Route& route, const LockArguments& request,
                            const state::LockRequest& wanted, io::Fd& fd, bool admitted);
  io::Task<LockStatus> cancel(const state::LockRequest& wanted);

  state::LockKeeper& locks_;
  const state::GracePeriod& grace_;
  MonitoredClients& clients_;
  const std::weak_ptr<Granter> granter_;
  std::optional<bool> published_;
};

}  // namespace nfs::v3::nlm
