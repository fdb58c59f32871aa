#include "nfs/v4/clients/lease_keeper.h"

namespace nfs::v4 {
namespace {

constexpr int kLooksPerLease = 20;
constexpr auto kExpiredLifetime = std::chrono::hours(24);
constexpr auto kAbandonedWaitLifetime = std::chrono::seconds(90);

}  // namespace

void LeaseKeeper::start() {
  background_.start([this] { return keep_looking(); });
}

io::Task<> LeaseKeeper::record(Client& client) {
  const Client::Locked state = client.lock();
  state->last_opened = io::Clock::now();
  if (!state->record && state->standing == ClientState::Standing::kActive) {
    state->record.emplace(record_, client.recorded_name);
  }
  return record_.await_written(state->record ? state->record->change() : 0);
}

void LeaseKeeper::revive(const Client& client, ClientState& state) {
  if (state.standing == ClientState::Standing::kGone) return;
  if (state.standing == ClientState::Standing::kExpired) locks_.mark_renewed(client.lock_name);
  state.standing = ClientState::Standing::kActive;
  state.inodes_at_expiry = {};
  state.record.emplace(record_, client.recorded_name);
}

io::Task<> LeaseKeeper::keep_looking() {
  do {
    const bool goes_on = co_await background_.sleep(lease_ / kLooksPerLease);
    if (!goes_on) break;
    std::vector<ClientRef> lapsing = clients_.all();
    const auto now = io::Clock::now();
    std::erase_if(lapsing, [&](const ClientRef& client) { return !begins_to_lapse(client, now); });
    if (lapsing.empty()) continue;

    // Once another may have had its locks, a client must not reclaim them after a restart.
    co_await record_.await_written(record_.latest_change());
    for (const ClientRef& client : lapsing) expire(client);
  } while (!clients_.go_idle());
}

bool LeaseKeeper::begins_to_lapse(const ClientRef& client, io::Clock::time_point now) {
  const auto is_silent_for = [now](const ClientState& state, io::Duration time) {
    return state.running_calls == 0 && now - state.renewed > time;
  };
  const bool removed = clients_.remove_if(client, [&](const ClientState& state) {
    return is_silent_for(state, state.holdings.empty() ? lease_ : kExpiredLifetime);
  });
  if (removed) return false;

  const Client::Locked state = client->lock();
  if (state->standing != ClientState::Standing::kActive) return false;
  if (is_silent_for(*state, lease_)) {
    state->standing = ClientState::Standing::kLapsing;
    state->record.reset();
    return true;
  }
  if (now - state->last_tidied > lease_) tidy(*client, *state, now);
  // A restart need not wait for a client that holds nothing.
  if (state->running_calls == 0 && state->holdings.empty() && now - state->last_opened > lease_) {
    state->record.reset();
  }
  return false;
}

// Drops what the client will never free. None of it has a file to close.
void LeaseKeeper::tidy(const Client& client, ClientState& state, io::Clock::time_point now) {
  state.last_tidied = now;
  Dropped dropped;
  state.holdings.remove_if(
      [&](const Holding& holding) {
        // A whole lease of replies has told of it. Linux may have forgotten that delegation, and
        // would test all of its stateids after every call.
        if (holding.kind == Holding::Kind::kRevoked)
          return state.renewed - holding.touched > lease_;
        return holding.is_unknown_to_client() && now - holding.touched > kAbandonedWaitLifetime;
      },
      dropped);
  clients_.release_locks(client, dropped);
}

void LeaseKeeper::expire(const ClientRef& client) {
  {
    const Client::Locked state = client->lock();
    if (state->standing != ClientState::Standing::kLapsing) return;
    state->standing = ClientState::Standing::kExpired;
    state->holdings.for_each([&](const Holding& holding) {
      for (const Holding::Part& part : holding.parts) {
        state->inodes_at_expiry.insert(part.file->inode());
      }
    });
    locks_.mark_expired(client->lock_name, [&clients = clients_, weak = std::weak_ptr(client)] {
      // Every client is gone, on this same thread, before the table is.
      const ClientRef expired = weak.lock();
      return !expired || clients.remove_if_expired(expired) ||
             expired->lock()->standing == ClientState::Standing::kGone;
    });
  }
  clients_.note_expired(client);
}

}  // namespace nfs::v4
