#include "nfs/v4/clients/client.h"

#include <fmt/format.h>

namespace nfs::v4 {
namespace {

// So that after a restart, only the same principal reclaims what the client held.
std::string lasting_name_of(const Introduction& who) {
  const rpc::PrincipalId& id = who.principal.kerberos;
  if (!id) return who.owner;
  // Longer than any owner, so that none can pass for it.
  return fmt::format("{:{}}{} {:016x}{:016x}", "", kMaxOwnerBytes, who.owner, id.high, id.low);
}

}  // namespace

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
      recorded_name(recorded_name_of(lasting_name_of(who))),
      lock_name(fmt::format("v4:{}", static_cast<uint64_t>(id))),
      charge_(std::move(charge)) {}

}  // namespace nfs::v4
