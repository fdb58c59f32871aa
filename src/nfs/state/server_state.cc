#include "nfs/state/server_state.h"

#include <sys/resource.h>

namespace nfs::state {
namespace {

constexpr auto kLocalRetryInterval = std::chrono::milliseconds(100);

// Locks may take a quarter of the descriptors, and one client half of those.
LockLimits limits_of(const StateSettings& settings) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const size_t files = descriptors.rlim_cur / 4;
  return {settings.max_locks_per_client, settings.max_waiters_per_client, files / 2, files};
}

}  // namespace

ServerState::ServerState(const StateSettings& settings)
    : locks_(limits_of(settings)),
      grace_(settings.grace, [this] { on_grace_ended(); }),
      retry_timer_([this] { retry_waiters(); }) {}

void ServerState::note_change() {
  if (!locks_.needs_retry()) {
    retry_timer_.stop();
  } else if (!retry_timer_.running()) {
    retry_timer_.start(kLocalRetryInterval);
  }
  for (StateListener& listener : listeners_) listener.on_state_changed();
}

void ServerState::on_grace_ended() {
  for (StateListener& listener : listeners_) listener.on_grace_ended();
  note_change();
}

void ServerState::retry_waiters() {
  locks_.retry();
  note_change();
}

}  // namespace nfs::state
