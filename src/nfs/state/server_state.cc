#include "nfs/state/server_state.h"

#include <sys/resource.h>

namespace nfs::state {
namespace {

// Locks may take a quarter of the descriptors, and one client half of those.
LockLimits limits_of(const StateSettings& settings) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const size_t files = descriptors.rlim_cur / 4;
  return {.locks_per_client = settings.max_locks_per_client,
          .waiters_per_client = settings.max_waiters_per_client,
          .files_per_client = files / 2,
          .files = files,
          .locks = settings.max_locks,
          .waiters = settings.max_waiters,
          .poll_patience = settings.poll_patience,
          .offer_patience = settings.offer_patience};
}

}  // namespace

ServerState::ServerState(const StateSettings& settings)
    : locks_(limits_of(settings), [this] { note_change(); }),
      grace_(settings.grace, settings.grace_overtime, [this] { on_grace_ended(); }),
      client_locks_(locks_, grace_) {}

io::Task<> ServerState::stop() {
  grace_.stop_clock();
  co_await locks_.stop();
}

void ServerState::note_change() {
  for (StateListener& listener : listeners_) listener.on_state_changed();
}

void ServerState::on_grace_ended() {
  for (StateListener& listener : listeners_) listener.on_grace_ended();
  note_change();
}

}  // namespace nfs::state
