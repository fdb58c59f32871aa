// The control socket, through which commands such as `stats` and `reload` reach a running server.
//
// For exports it is state_dir/control. A proxy stores nothing on disk, so its socket is in the
// abstract namespace, under a name made from its conf.
#pragma once

#include <string>

#include "io/fd.h"
#include "server/conf/config.h"

namespace server::run {

inline constexpr std::string_view kStatsRequest = "stats\n\n";
inline constexpr std::string_view kStatsWithRegionsRequest = "stats regions\n\n";
inline constexpr std::string_view kReloadRequest = "reload\n\n";
inline constexpr std::string_view kReloadOutcomeRequest = "reload outcome\n\n";
inline constexpr std::string_view kSourceRequest = "source\n\n";
// Then come the most rows to list, a blank, a client or nothing, and an empty line.
inline constexpr std::string_view kLocksRequest = "locks list ";
// Then come a client and an empty line.
inline constexpr std::string_view kReleaseRequest = "locks release ";

// Keeps other servers out of a state_dir, and removes the control socket at the end.
class StateDir {
 public:
  // Creates it if it is missing. EBUSY if a running server has it.
  static io::Result<StateDir> claim(const std::string& path);

  StateDir(StateDir&&) = default;
  ~StateDir();

 private:
  explicit StateDir(io::Fd directory) : directory_(std::move(directory)) {}

  io::Fd directory_;
};

// For exports, claim the state_dir first.
io::Result<io::Fd> listen_for_control(const conf::Config& config);

// Whether the other end of a control connection is root or this process's user.
bool peer_is_owner(int connection_fd);

// Blocks. ESRCH if no server is running with this conf.
io::Result<std::string> ask_server(const conf::Config& config, std::string_view request);

}  // namespace server::run
