#include "server/run/control_server.h"

#include "server/run/control.h"

namespace server::run {

ControlServer::ControlServer(io::Fd listening, Reloader& reloader, TakeSnapshot take_snapshot)
    : reloader_(reloader),
      take_snapshot_(std::move(take_snapshot)),
      answerer_(std::move(listening), [this](std::string_view request, int connection_fd) {
        return peer_is_owner(connection_fd) ? answer(request) : std::string();
      }) {}

std::string ControlServer::answer(std::string_view request) {
  if (request.starts_with("stats")) {
    return report::stats_json(take_snapshot_(request == kStatsWithRegionsRequest));
  }
  if (request == kReloadRequest) reloader_.want();
  return request.starts_with("reload") ? report::reload_json(reloader_.last_outcome())
                                       : std::string();
}

}  // namespace server::run
