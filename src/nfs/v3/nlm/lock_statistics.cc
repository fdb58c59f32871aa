#include "nfs/v3/nlm/lock_statistics.h"

namespace nfs::v3::nlm {

void LockStatistics::count(const LockArguments& request, LockStatus status) {
  if (request.operation != Operation::kLock) return;
  if (status == LockStatus::kGranted) ++(request.reclaim ? counted_.reclaimed : counted_.granted);
  if (status == LockStatus::kDenied) ++counted_.denied;
  if (status == LockStatus::kNoLocks) ++counted_.refused;
}

void LockStatistics::publish(const state::LockCounts& held, bool offered) {
  const std::lock_guard lock(mutex_);
  shown_ = counted_;
  shown_.offered = offered;
  shown_.clients = held.clients;
  shown_.files = held.files;
  shown_.locks = held.locks;
  shown_.waiters = held.waiters;
}

Stats LockStatistics::shown() const {
  const std::lock_guard lock(mutex_);
  return shown_;
}

}  // namespace nfs::v3::nlm
