// NLM's rules on top of the lock table: grace, reclaims, waiters and reboots.
#pragma once

#include "nfs/v3/nlm/granter.h"
#include "nfs/v3/nlm/monitored_clients.h"
#include "rpc/udp/server.h"

namespace nfs::v3::nlm {

// Threads: only the loop that made it, which serves nothing else; stats() and callback_port() are
// for any.
// Ownership: await stop() before destroying it, once no other task of its is running.
class Manager {
 public:
  static io::Result<std::unique_ptr<Manager>> open(Settings settings);

  io::Task<std::vector<std::string>> begin(bool published);
  io::Task<> stop();

  // The caller has passed the export's checks. `fd` is the file, for TEST and LOCK.
  io::Task<LockResults> decide(Route route, const LockArguments& request, io::Fd fd);
  Granter& granter() { return granter_; }

  uint16_t callback_port() const { return callbacks_->address().port(); }
  Stats stats() const;

 private:
  Manager(Settings settings, const std::vector<Route>& earlier);
  io::Result<void> listen_for_monitor();
  rpc::Status handle_monitor_call(rpc::udp::SmallCall& call);
  io::Task<io::Result<void>> start_grace();
  void end_grace();

  std::optional<LockStatus> obstacle(const LockArguments& request,
                                     const state::LockRequest& wanted);
  LockResults test(const state::LockRequest& wanted, io::Fd fd);
  io::Task<LockStatus> lock(const Route& route, const LockArguments& request,
                            const state::LockRequest& wanted, io::Fd fd);
  LockStatus cancel(const state::LockRequest& wanted);
  void count(const LockArguments& request, LockStatus status);
  void after_change();

  const Settings settings_;
  io::Loop& loop_ = io::Loop::current();
  state::LockTable table_;
  MonitoredClients clients_;
  Granter granter_;
  std::unique_ptr<rpc::udp::Server> callbacks_;
  std::optional<bool> published_;  // Not known until begin().
  bool in_grace_;
  io::Timer grace_timer_;
  io::Timer retry_timer_;

  Stats stats_;
  mutable std::mutex shown_mutex_;
  Stats shown_;  // A copy, so that a reader never waits for the table.
};

}  // namespace nfs::v3::nlm
