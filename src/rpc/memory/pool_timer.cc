#include "rpc/memory/pool_timer.h"

namespace rpc {
namespace {

constexpr auto kPoolTickInterval = std::chrono::milliseconds(250);

}  // namespace

void PoolTimer::start() { timer_.start(kPoolTickInterval); }

void PoolTimer::tick() {
  ++ticks_;
  const bool was_active = state_.exchange(State::kQuiet) == State::kActive;
  const bool has_let_go = let_go_ && let_go_();
  const bool more_to_release = pool_.tick();
  State still_quiet = State::kQuiet;
  if (was_active || has_let_go || more_to_release ||
      !state_.compare_exchange_strong(still_quiet, State::kAsleep)) {
    start();
  }
}

}  // namespace rpc
