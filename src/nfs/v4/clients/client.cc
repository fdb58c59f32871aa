#include "nfs/v4/clients/client.h"

#include <fmt/format.h>

namespace nfs::v4 {

std::shared_ptr<Session> ClientState::session(const SessionId& id) const {
  for (const auto& candidate : sessions) {
    if (candidate->terms.id == id) return candidate;
  }
  return nullptr;
}

std::shared_ptr<Session> ClientState::callable_session() const {
  for (auto at = sessions.rbegin(); at != sessions.rend(); ++at) {
    if ((*at)->backchannel()) return *at;
  }
  return nullptr;
}

Client::Client(ClientId given_id, Introduction introduction, Allowance::Charge charge)
    : id(given_id),
      who(std::move(introduction)),
      recorded_name(recorded_name_of(who.owner)),
      lock_name(fmt::format("v4:{}", static_cast<uint64_t>(id))),
      charge_(std::move(charge)) {}

}  // namespace nfs::v4
