// The part of the lock service that lives on the state thread: it joins the others, and starts
// and stops them.
#pragma once

#include "nfs/v3/nlm/lock_rules.h"
#include "nfs/v3/nlm/lock_statistics.h"

namespace nfs::v3::nlm {

// Threads: only the state thread; stats() is for any.
// Ownership: await stop() before destroying it, once no other task of its is running.
class LockManager final : public state::StateListener {
 public:
  static io::Result<std::unique_ptr<LockManager>> open(Settings settings,
                                                       state::ServerState& server);

  // See Service::begin().
  io::Task<std::vector<std::string>> begin(bool published);
  io::Task<> stop();

  // See LockRules::decide().
  io::Task<LockResults> decide(Route route, const LockArguments& request, io::Fd fd, bool admitted);
  Granter& granter() { return *granter_; }

  // Releases the locks of the client that the notice is about, and gives that client, if any.
  io::Task<std::optional<io::Address>> on_reboot(RebootNotice notice);
  // These two are for FREE_ALL.
  io::Task<std::set<fs::Handle>> files_of(io::Address client) const;
  io::Task<> free_all(io::Address client);

  // These three are for the Service's functions of the same names.
  std::vector<state::Holder> holders() const { return clients_.holders(); }
  io::Task<io::Result<void>> evict(std::string client);
  // Gives how many locks and waits go.
  size_t apply_reload(const IsExported& is_exported);

  Stats stats() const;

 private:
  LockManager(Settings settings, state::ServerState& server, const std::vector<Route>& earlier);

  io::Task<io::Result<void>> tell_of_restart();
  void release(const std::string& client, std::optional<uint32_t> current_boot);
  void on_grace_ended() override;
  void on_state_changed() override;

  const Settings settings_;
  state::ServerState& server_;
  MonitoredClients clients_;
  std::vector<Route> untold_;  // They held locks before the restart, and have not heard of it.
  // Another protocol may start the clock first, and it must not run out before begin().
  std::optional<state::GracePeriod::Reclaim> until_begun_;
  const std::shared_ptr<Granter> granter_;
  LockRules rules_;
  LockStatistics statistics_;
};

}  // namespace nfs::v3::nlm
