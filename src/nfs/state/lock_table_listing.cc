// Showing all that the table has.
#include "nfs/state/lock_table.h"

namespace nfs::state {

void LockTable::for_each(const VisitHeld& visit) const {
  const std::lock_guard guard(mutex_);
  Held held;
  for (const auto& [handle, file] : files_) {
    held.file = handle;
    for (const auto& [owner, holding] : file.locks.holdings()) {
      held.owner = owner;
      for (const auto& [last, lock] : holding.ranges.all()) {
        held.lock = lock;
        visit(held);
      }
    }
  }
  for (const auto& [id, wait] : waits_) {
    if (wait.offered) continue;  // It holds the lock already.
    visit({Held::Kind::kWait, wait.request.file, wait.request.owner, wait.request.lock});
  }
}

std::string LockTable::path_of(const fs::Handle& handle) const {
  const std::lock_guard guard(mutex_);
  const File* file = find_file(handle);
  return file != nullptr ? file->kernel.path() : std::string();
}

}  // namespace nfs::state
