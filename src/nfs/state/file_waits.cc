#include "nfs/state/file_waits.h"

namespace nfs::state {

void FileWaits::add(WaitId id, const LockRequest& request) {
  owners_[request.owner].by_lock.emplace(request.lock, id);
  note_boot(request);
  Queue& queue = queues_[request.lock];
  if (queue.empty()) queued_.insert(request.lock.range, request.lock.mode);
  queue.insert(id);
}

void FileWaits::note_boot(const LockRequest& request) {
  const auto found = owners_.find(request.owner);
  if (found != owners_.end() && request.boot != kUnknownBoot) found->second.boot = request.boot;
}

void FileWaits::mark_offered(WaitId id, const LockRequest& request) {
  leave_queue(id, request.lock);
  owners_.at(request.owner).offers.insert(request.lock.range, id);
}

void FileWaits::remove(WaitId id, const LockRequest& request, bool offered) {
  const auto found = owners_.find(request.owner);
  if (offered) {
    found->second.offers.erase(request.lock.range, id);
  } else {
    leave_queue(id, request.lock);
  }
  found->second.by_lock.erase(request.lock);
  if (found->second.by_lock.empty()) owners_.erase(found);
}

void FileWaits::leave_queue(WaitId id, const LockedRange& lock) {
  const auto queue = queues_.find(lock);
  queue->second.erase(id);
  if (!queue->second.empty()) return;
  queues_.erase(queue);
  queued_.erase(lock.range, lock.mode);
  held_locally_.erase(lock);
}

std::optional<WaitId> FileWaits::find(const LockOwner& owner, const LockedRange& lock) const {
  const auto waits = owners_.find(owner);
  if (waits == owners_.end()) return std::nullopt;
  const auto found = waits->second.by_lock.find(lock);
  return found == waits->second.by_lock.end() ? std::nullopt : std::optional(found->second);
}

std::vector<WaitId> FileWaits::waits_of(const LockOwner& owner) const {
  std::vector<WaitId> ids;
  const auto waits = owners_.find(owner);
  if (waits == owners_.end()) return ids;
  for (const auto& [lock, id] : waits->second.by_lock) ids.push_back(id);
  std::sort(ids.begin(), ids.end());
  return ids;
}

std::vector<WaitId> FileWaits::offers_to(const LockOwner& owner, ByteRange overlapping) const {
  std::vector<WaitId> ids;
  const auto waits = owners_.find(owner);
  if (waits == owners_.end()) return ids;
  waits->second.offers.any_of(overlapping, std::nullopt, [&](ByteRange, WaitId id) {
    ids.push_back(id);
    return false;
  });
  std::sort(ids.begin(), ids.end());
  return ids;
}

const FileWaits::Queue* FileWaits::queue_for(const LockedRange& lock) const {
  const auto found = queues_.find(lock);
  return found == queues_.end() ? nullptr : &found->second;
}

void FileWaits::set_held_locally(const LockedRange& lock, bool is_held) {
  if (is_held && queues_.contains(lock)) {
    held_locally_.insert(lock);
  } else {
    held_locally_.erase(lock);
  }
}

}  // namespace nfs::state
