#include "server/run/control_server.h"

#include "server/run/control.h"

namespace server::run {

ControlServer::ControlServer(io::Fd listening, Reloader& reloader, Sampler& sampler,
                             HeldState* held, TakeSnapshot take_snapshot)
    : reloader_(reloader),
      sampler_(sampler),
      take_snapshot_(std::move(take_snapshot)),
      locks_(held),
      answerer_(std::move(listening), [this](std::string_view request, int connection_fd) {
        return answer_owner(request, connection_fd);
      }) {}

io::Task<std::string> ControlServer::answer_owner(std::string_view request, int connection_fd) {
  if (!peer_is_owner(connection_fd)) co_return std::string();
  if (request == kSourceRequest) co_return report::source_json(reloader_.source());
  const bool is_for_top = request.starts_with("top ");
  if (!is_for_top && !LockDesk::takes(request)) co_return answer(request);
  auto answering = is_for_top ? sampler_.answer(request) : locks_.answer(request);
  std::string json = co_await answering;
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
