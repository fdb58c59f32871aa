#include "nfs/v4/clients/client.h"

#include <fmt/format.h>

#include <charconv>

namespace nfs::v4 {
namespace {

constexpr std::string_view kLockNamePrefix = "v4:";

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
      recorded_name(recorded_name_of(who.owner)),
      lock_name(fmt::format("{}{}", kLockNamePrefix, static_cast<uint64_t>(id))),
      charge_(std::move(charge)) {}

std::optional<ClientId> Client::id_of(const state::LockOwner& owner) {
  const std::string& name = owner.client;
  if (!name.starts_with(kLockNamePrefix)) return std::nullopt;
  uint64_t number = 0;
  std::from_chars(name.data() + kLockNamePrefix.size(), name.data() + name.size(), number);
  return ClientId{number};
}

}  // namespace nfs::v4
