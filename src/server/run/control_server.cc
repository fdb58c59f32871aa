#include "server/run/control_server.h"

#include "server/run/control.h"

namespace server::run {

ControlServer::ControlServer(io::Fd listening, Reloader& reloader, Sampler& sampler,
                             TakeSnapshot take_snapshot)
    : reloader_(reloader),
      sampler_(sampler),
      take_snapshot_(std::move(take_snapshot)),
      answerer_(std::move(listening), [this](std::string_view request, int connection_fd) {
        return answer_owner(request, connection_fd);
      }) {}

io::Task<std::string> ControlServer::answer_owner(std::string_view request, int connection_fd) {
  if (!peer_is_owner(connection_fd)) co_return std::string();
  if (!request.starts_with("top ")) co_return answer(request);
  std::string json = co_await sampler_.answer(request);
  co_return json;
}

std::string ControlServer::answer(std::string_view request) {
  if (request.starts_with("stats")) {
    return report::stats_json(take_snapshot_(request == kStatsWithRegionsRequest));
  }
  if (request == kReloadRequest) reloader_.want();
  return request.starts_with("reload") ? report::reload_json(reloader_.last_outcome())
                                       : std::string();
}

}  // namespace server::run
