// Whether a client may have new state, or its old, just now (RFC 8881, 8.4.2).
#pragma once

#include "nfs/v4/compound.h"

namespace nfs::v4 {

// The grace period does not end while a reclaim's is kept.
using StateAdmission = std::optional<state::GracePeriod::Reclaim>;

inline Result<StateAdmission> admit_state(Compound& compound, bool is_reclaim) {
  const bool has_finished = compound.client->lock()->has_finished_reclaiming;
  state::GracePeriod& grace = compound.shared.grace;
  if (!is_reclaim) {
    if (!has_finished || grace.is_active()) return Status::kGrace;
    return StateAdmission();
  }
  if (has_finished) return Status::kNoGrace;
  StateAdmission reclaim = grace.admit_reclaim(compound.client->recorded_name);
  if (!reclaim) return Status::kNoGrace;
  return reclaim;
}

}  // namespace nfs::v4
