// What becomes of clients that fall silent, and of their entries in the recovery record.
#pragma once

#include "nfs/v4/clients/client_table.h"

namespace nfs::v4 {

// Thread-safe.
class LeaseKeeper {
 public:
  LeaseKeeper(io::Duration lease, ClientTable& clients, RecoveryRecord& record,
              state::ClientLocks& locks, Background& background)
      : lease_(lease), clients_(clients), record_(record), locks_(locks), background_(background) {}

  // Looks at the clients now and then, until there are none.
  void start();

  // `state` is the client's, locked.
  void renew(const Client& client, ClientState& state, io::Clock::time_point now) {
    state.renewed = now;
    if (state.standing != ClientState::Standing::kActive) revive(client, state);
  }

  // Await it before the client gets any state, which it may then reclaim after a restart.
  io::Task<> record(Client& client);

 private:
  void revive(const Client& client, ClientState& state);
  io::Task<> keep_looking();
  bool begins_to_lapse(const ClientRef& client, io::Clock::time_point now);
  void tidy(const Client& client, ClientState& state, io::Clock::time_point now);
  void expire(const ClientRef& client);

  const io::Duration lease_;
  ClientTable& clients_;
  RecoveryRecord& record_;
  state::ClientLocks& locks_;
  Background& background_;
};

}  // namespace nfs::v4
