#include "nfs/v4/clients/delegations.h"

#include "io/log.h"
#include "nfs/fs/scatter.h"
#include "nfs/v4/clients/callbacks.h"

namespace nfs::v4 {
namespace {

// A file that was recalled is likely to change again.
constexpr auto kContentionMemory = std::chrono::seconds(30);
constexpr io::Duration kFirstRecallPause = std::chrono::milliseconds(10);
constexpr io::Duration kLongestRecallPause = std::chrono::milliseconds(500);

// Null once it has been returned or revoked.
Holding* delegation_in(ClientState& state, StateSerial serial) {
  Holding* const holding = state.holdings.find(serial);
  return holding != nullptr && holding->kind == Holding::Kind::kDelegation ? holding : nullptr;
}

bool is_awaited_from(Client& client, StateSerial serial) {
  const Client::Locked state = client.lock();
  return delegation_in(*state, serial) != nullptr &&
         state->standing != ClientState::Standing::kExpired;
}

}  // namespace

io::Task<std::optional<Stateid>> Delegations::grant(const ClientRef& client,
                                                    const Principal& opener, const Route& route,
                                                    fs::FileSystem& files, const fs::FileRef& file,
                                                    const fs::Handle& handle,
                                                    const OpenFileRef& open) {
  // It is entered first, so that a break which comes at once finds it.
  const std::optional<StateSerial> serial = reserve(*client, handle, open->inode());
  if (!serial) co_return std::nullopt;
  auto leasing = files.lease(
      file, *open, [this, background = background_, holder = std::weak_ptr(client), serial] {
        background->start([this, holder, serial] { return recall(holder, *serial); });
      });
  auto lease = co_await leasing;

  Dropped dropped;
  const Client::Locked state = client->lock();
  Holding* const delegation = delegation_in(*state, *serial);
  if (!lease || delegation == nullptr || delegation->recalled) {
    state->holdings.remove(*serial, dropped);
    co_return std::nullopt;
  }
  delegation->lease = std::move(*lease);
  delegation->parts.push_back({{fs::DataAccess::kRead}, open});
  delegation->opener = opener;
  delegation->route = route;
  ++granted_;
  co_return delegation->advance();
}

std::optional<StateSerial> Delegations::reserve(Client& client, const fs::Handle& handle,
                                                uint64_t inode) {
  if (io::Clock::now() < contended_until(inode).load()) return std::nullopt;
  auto charge = clients_.allowance().take(client.who.address.host(),
                                          {.bytes = Holding::kBytes, .delegations = 1});
  const Client::Locked state = client.lock();
  if (!charge || !state->callable_session() || state->holdings.has_revoked() ||
      state->holdings.find(Holding::Kind::kDelegation, handle, "") != nullptr) {
    return std::nullopt;
  }
  return state->holdings.add(Holding::Kind::kDelegation, handle, "", std::move(*charge)).id.serial;
}

bool Delegations::recall_from_all(const fs::Handle& file) {
  bool found = false;
  for (const ClientRef& client : clients_.all()) {
    const Client::Locked state = client->lock();
    const Holding* const delegation = state->holdings.find(Holding::Kind::kDelegation, file, "");
    if (delegation == nullptr) continue;
    if (!delegation->recalled) start_recall(client, delegation->id.serial);
    found = true;
  }
  return found;
}

void Delegations::recall_everything() {
  for (const ClientRef& client : clients_.all()) {
    client->lock()->holdings.for_each([&](const Holding& holding) {
      if (holding.kind == Holding::Kind::kDelegation) start_recall(client, holding.id.serial);
    });
  }
}

void Delegations::start_recall(const ClientRef& client, StateSerial serial) {
  background_->start(
      [this, holder = std::weak_ptr(client), serial] { return recall(holder, serial); });
}

io::Task<> Delegations::recall(std::weak_ptr<Client> holder, StateSerial serial) {
  const ClientRef client = holder.lock();
  if (!client) co_return;
  Stateid id;
  fs::Handle file;
  {
    const Client::Locked state = client->lock();
    Holding* const delegation = delegation_in(*state, serial);
    if (delegation == nullptr || std::exchange(delegation->recalled, true)) co_return;
    if (!delegation->lease) co_return;  // grant() will see that it is too late.
    id = delegation->id;
    file = delegation->file;
    contended_until(delegation->parts.front().file->inode()) = io::Clock::now() + kContentionMemory;
  }
  ++recalled_;

  const auto deadline = io::Clock::now() + patience_;
  bool is_told = false;
  for (io::Duration pause = kFirstRecallPause;
       is_awaited_from(*client, serial) && io::Clock::now() < deadline;
       pause = std::min(2 * pause, kLongestRecallPause)) {
    if (!is_told) {
      auto sending = send_recall(client, id, file);
      is_told = co_await sending;
    }
    const bool goes_on = co_await background_->sleep(pause);
    if (!goes_on) co_return;
  }
  revoke(*client, serial);
}

void Delegations::revoke(Client& client, StateSerial serial) {
  // These go after the lock.
  std::unique_ptr<fs::ReadLease> lease;
  std::vector<Holding::Part> parts;
  const Client::Locked state = client.lock();
  Holding* const delegation = delegation_in(*state, serial);
  if (delegation == nullptr) return;
  lease.swap(delegation->lease);
  parts.swap(delegation->parts);
  state->holdings.revoke(*delegation);
  ++revoked_;
  io::log(io::LogLevel::kWarning,
          "revoked a delegation that the NFSv4 client at {} did not return; check that it is up",
          client.who.address.host_text());
}

std::atomic<io::Clock::time_point>& Delegations::contended_until(uint64_t inode) {
  return contended_until_[fs::scatter(inode) % kRememberedRecalls];
}

}  // namespace nfs::v4
