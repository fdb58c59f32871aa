// The clients that hold locks: each is on record, so that it is told of this server's restart, and
// is watched by statd, so that this server is told of its reboot.
#pragma once

#include <map>

#include "io/wakeup.h"
#include "nfs/state/server_state.h"
#include "nfs/v3/nlm/service.h"
#include "nfs/v3/nlm/status_monitor.h"

namespace nfs::v3::nlm {

// Clients are named by their address, as text.
//
// Threads: only the loop that made it.
// Ownership: await stop() before destroying it. `settings` and `server` must outlive it.
class MonitoredClients {
 public:
  enum class Standing { kWatched, kUnwatched, kNotOnRecord };

  static constexpr size_t kMaxAddressesPerClient = 16;

  // `earlier` held locks before the restart, and the grace period is told to expect them.
  MonitoredClients(const Settings& settings, state::ServerState& server,
                   const std::vector<Route>& earlier);

  // The client stays until it has had nothing in the table for Settings::linger.
  io::Task<Standing> enrol(Route client, std::string_view its_name);
  // Takes it off the record at once, so that it cannot reclaim after a restart.
  io::Task<io::Result<void>> strike_off(std::string client);
  // Call when a client may have lost its last lock.
  void schedule_sweep();
  void sweep_now();

  // One for each server address that each client used that may still reclaim.
  std::vector<Route> reclaimers() const;

  // Some of them may hold nothing by now.
  std::vector<state::Holder> holders() const;

  // The client that statd was given this cookie for.
  std::optional<io::Address> client_with(const MonitorCookie& cookie) const;

  io::Task<io::Result<void>> probe_monitor();
  bool monitor_answers() const { return monitor_answers_; }

  // Leaves on record only those who have something to reclaim.
  io::Task<> stop();

 private:
  struct Member {
    Route route;                         // The one that statd is given.
    std::vector<io::Address> on_record;  // The server addresses that it locks through.
    MonitorCookie cookie{};
    std::string given_name;  // The start of the one in its latest lock.
    bool watched = false;
    bool busy = false;  // A task is changing the above, and others wait for it.
    // The clock starts at boot, so its zero may be only moments ago.
    io::Clock::time_point last_enrolled = io::Clock::time_point::min();

    bool is_on_record(const io::Address& local) const;
    void append_routes(std::vector<Route>& routes) const;
  };

  Member& add(const Route& client);
  io::Task<> put_on_record(Member& member, io::Address local);
  io::Task<> watch(Member& member);
  io::Task<io::Result<void>> save();
  io::Detached sweep();
  io::Task<> dismiss_idle(io::Duration idle_for, const StatusMonitor& monitor);
  bool has_idle_member() const;
  bool is_idle(const std::string& name, const Member& member) const;

  const Settings& settings_;
  const state::LockKeeper& locks_;
  const state::GracePeriod& grace_;
  rpc::Interrupter interrupter_;
  const StatusMonitor monitor_;
  std::map<std::string, Member> members_;
  io::Condition changed_;
  io::Timer sweep_timer_;
  bool saving_ = false;
  bool sweeping_ = false;
  bool monitor_answers_ = false;
};

}  // namespace nfs::v3::nlm
