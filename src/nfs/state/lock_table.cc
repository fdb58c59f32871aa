// Taking and releasing locks, and what the table can be asked.
#include "nfs/state/lock_table.h"

namespace nfs::state {

using Taken = KernelLocks::Taken;

std::optional<LockConflict> LockTable::test(const LockRequest& request, io::Fd fd) {
  std::unique_lock guard(mutex_);
  const File* file = find_file(request.file);
  if (file != nullptr) {
    if (auto conflict = file->locks.conflict(request.owner, request.lock)) return conflict;
  }
  guard.unlock();
  return local_conflict(file != nullptr ? file->kernel.fd() : fd.get(), request.lock);
}

LockTable::Outcome LockTable::lock(const LockRequest& request, io::Fd fd, OnOffer on_offer,
                                   std::optional<LockConflict>* in_the_way) {
  const std::lock_guard guard(mutex_);
  drop_other_boot(request);
  // If a local process has let go since the last retry, those who waited come first.
  if (held_locally_.contains(request.file)) {
    files_.at(request.file).loosened.push_back(request.lock.range);
    settle(request.file);
  }
  File* file = open_file(request, fd);
  if (file == nullptr) return Outcome::kOverLimit;
  const bool stops_polling = request.polls && !on_offer;
  std::optional<LockConflict> conflict;
  const Outcome outcome = lock_in(*file, request, on_offer, conflict);
  if (stops_polling) {
    for (const LockMode mode : {LockMode::kShared, LockMode::kExclusive}) {
      if (const auto id = file->waits.find(request.owner, {request.lock.range, mode}))
        withdraw(*id);
    }
  }
  settle(request.file);
  if (in_the_way != nullptr) *in_the_way = std::move(conflict);
  return outcome;
}

LockTable::Outcome LockTable::unlock(const LockRequest& request) {
  const std::lock_guard guard(mutex_);
  File* file = find_file(request.file);
  if (file == nullptr) return Outcome::kGranted;
  if (!has_room(*file, request, std::nullopt)) return Outcome::kOverLimit;
  end_offers(*file, request);
  release(*file, request);
  settle(request.file);
  return Outcome::kGranted;
}

void LockTable::release_owner(const fs::Handle& handle, const LockOwner& owner) {
  const std::lock_guard guard(mutex_);
  File* file = find_file(handle);
  if (file == nullptr) return;
  for (const WaitId id : file->waits.waits_of(owner)) end_wait(id);
  release(*file, {handle, owner});
  settle(handle);
}

void LockTable::release_client(const fs::Handle& handle, const std::string& client,
                               std::optional<uint32_t> current_boot) {
  const std::lock_guard guard(mutex_);
  File* file = find_file(handle);
  if (file == nullptr) return;
  for (const auto* waiter : entries_of(client, file->waits.owners())) {
    for (const WaitId id : file->waits.waits_of(waiter->first)) {
      if (waits_.at(id).request.boot != current_boot) end_wait(id);
    }
  }
  for (const auto* holder : entries_of(client, file->locks.holdings())) {
    if (holder->second.boot == current_boot) continue;
    const LockRequest everything{handle, holder->first};
    end_offers(*file, everything);
    release(*file, everything);
  }
  settle(handle);
}

bool LockTable::holds(const LockRequest& request) const {
  const std::lock_guard guard(mutex_);
  const File* file = find_file(request.file);
  return file != nullptr && file->locks.ranges_of(request.owner).holds(request.lock);
}

bool LockTable::holds_any(const fs::Handle& handle, const LockOwner& owner) const {
  const std::lock_guard guard(mutex_);
  const File* file = find_file(handle);
  if (file == nullptr) return false;
  const LockRanges& held = file->locks.ranges_of(owner);
  if (file->waits.offers_to(owner, ByteRange()).empty()) return held.size() > 0;
  return without_offers(*file, {handle, owner}, held.within(ByteRange())).size() > 0;
}

bool LockTable::has_file(const fs::Handle& handle) const {
  const std::lock_guard guard(mutex_);
  return files_.contains(handle);
}

bool LockTable::has_client(const std::string& client) const {
  const std::lock_guard guard(mutex_);
  const auto first = owners_.lower_bound(LockOwner{client});
  return first != owners_.end() && first->first.client == client;
}

std::set<fs::Handle> LockTable::files_of(const std::string& client) const {
  const std::lock_guard guard(mutex_);
  std::set<fs::Handle> handles;
  for (const auto* owner : entries_of(client, owners_)) {
    ++entries_visited;
    handles.insert(owner->second.files.begin(), owner->second.files.end());
    for (const WaitId id : owner->second.waits) handles.insert(waits_.at(id).request.file);
  }
  return handles;
}

bool LockTable::is_blocked(const LockRequest& request) const {
  const std::lock_guard guard(mutex_);
  const File* file = find_file(request.file);
  return file != nullptr && file->locks.conflict(request.owner, request.lock);
}

bool LockTable::is_blocked_by(const std::string& client, const LockRequest& request) const {
  const std::lock_guard guard(mutex_);
  const File* file = find_file(request.file);
  if (file == nullptr) return false;
  for (const auto* holder : entries_of(client, file->locks.holdings())) {
    if (holder->second.ranges.conflict_with(request.lock)) return true;
  }
  return false;
}

LockCounts LockTable::counts() const {
  const std::lock_guard guard(mutex_);
  return {shares_.size(), files_.size(), lock_count_, waits_.size()};
}

LockTable::File* LockTable::find_file(const fs::Handle& handle) {
  const auto found = files_.find(handle);
  return found == files_.end() ? nullptr : &found->second;
}

const LockTable::File* LockTable::find_file(const fs::Handle& handle) const {
  const auto found = files_.find(handle);
  return found == files_.end() ? nullptr : &found->second;
}

// Unless `fd` is needed it is left to the caller, who closes it without the mutex.
LockTable::File* LockTable::open_file(const LockRequest& request, io::Fd& fd) {
  if (File* file = find_file(request.file)) {
    const MutexReleased released(mutex_);
    if (request.lock.mode == LockMode::kExclusive && file->kernel.would_gain_from(fd)) {
      file->kernel.move_to(std::move(fd), file->locks.all_locks());
    }
    return file;
  }
  const Share share = share_of(request.owner.payer());
  if (files_.size() >= limits_.files || share.holdings + share.waits >= limits_.files_per_client) {
    return nullptr;
  }
  return &files_.try_emplace(request.file, std::move(fd)).first->second;
}

// A client's new life can use an owner's name again before its reboot is reported. One holding has
// one boot, so the two lives' locks must not mix.
void LockTable::drop_other_boot(const LockRequest& request) {
  File* file = find_file(request.file);
  if (file == nullptr || request.boot == kUnknownBoot) return;
  const auto is_other = [&](uint32_t boot) { return boot != kUnknownBoot && boot != request.boot; };

  const auto held = file->locks.holdings().find(request.owner);
  if (held != file->locks.holdings().end() && is_other(held->second.boot)) {
    const LockRequest everything{request.file, request.owner};
    end_offers(*file, everything);
    release(*file, everything);
  }
  const auto waiting = file->waits.owners().find(request.owner);
  if (waiting != file->waits.owners().end() && is_other(waiting->second.boot)) {
    for (const WaitId id : file->waits.waits_of(request.owner)) {
      if (is_other(waits_.at(id).request.boot)) end_wait(id);
    }
  }
  file->waits.note_boot(request);
  settle(request.file);
}

LockTable::Outcome LockTable::lock_in(File& file, const LockRequest& request, OnOffer& on_offer,
                                      std::optional<LockConflict>& conflict) {
  conflict = file.locks.conflict(request.owner, request.lock);
  const bool is_free_here = !conflict;
  if (is_free_here) {
    if (!has_room(file, request, request.lock.mode)) return Outcome::kOverLimit;
    const Taken taken = take(file, request);
    if (taken == Taken::kFailed) return Outcome::kFailed;
    if (taken == Taken::kYes) {
      end_stronger_offers(file, request);
      make_firm(file, request);
      if (const auto repeated = file.waits.find(request.owner, request.lock)) end_wait(*repeated);
      return Outcome::kGranted;
    }
    const MutexReleased released(mutex_);
    conflict = local_conflict(file.kernel.fd(), request.lock);
  }
  if (!on_offer) return Outcome::kConflict;
  const Outcome outcome = start_wait(file, request, on_offer);
  if (is_free_here) file.waits.set_held_locally(request.lock, true);
  return outcome;
}

bool LockTable::has_room(const File& file, const LockRequest& request,
                         std::optional<LockMode> mode) const {
  constexpr size_t kMostAdded = 2;  // By a lock in the middle of one of the other mode.
  const size_t locks = share_of(request.owner.payer()).locks;
  const size_t allowed = limits_.locks_for_one(lock_count_);
  if (locks + kMostAdded <= allowed) return true;
  const LockRanges& held = file.locks.ranges_of(request.owner);
  const size_t after = held.size_after(request.lock.range, mode);
  return after <= held.size() || locks + after - held.size() <= allowed;
}

// There must be no conflict among the owners here. Unless it is taken, nothing changes.
Taken LockTable::take(File& file, const LockRequest& request) {
  Taken taken = Taken::kFailed;
  {
    const MutexReleased released(mutex_);
    taken = file.kernel.take(request.lock);
  }
  if (taken == Taken::kYes) {
    const LockRanges& held = file.locks.ranges_of(request.owner);
    const size_t before = held.size();
    if (request.lock.mode == LockMode::kShared && held.conflict_with(request.lock)) {
      file.loosened.push_back(request.lock.range);
    }
    file.locks.set(request.owner, request.lock, request.boot);
    recount(file, request, before);
  }
  const MutexReleased released(mutex_);
  file.kernel.match_flock(file.locks.strongest_whole_file());
  return taken;
}

void LockTable::release(File& file, const LockRequest& request) {
  const LockRanges& held = file.locks.ranges_of(request.owner);
  const size_t before = held.size();
  const std::vector<LockedRange> parts = held.within(request.lock.range);
  if (parts.empty()) return;
  file.loosened.push_back({parts.front().range.first, parts.back().range.last});
  const std::vector<ByteRange> gaps = file.locks.clear(request.owner, request.lock.range);
  recount(file, request, before);
  const MutexReleased released(mutex_);
  for (const ByteRange gap : gaps) file.kernel.release(gap);
  file.kernel.match_flock(file.locks.strongest_whole_file());
}

void LockTable::recount(const File& file, const LockRequest& request, size_t locks_before) {
  const size_t locks_after = file.locks.ranges_of(request.owner).size();
  Share& share = shares_[request.owner.payer()];
  share.locks = share.locks + locks_after - locks_before;
  lock_count_ = lock_count_ + locks_after - locks_before;
  if (locks_before == 0) {
    ++share.holdings;
    owners_[request.owner].files.insert(request.file);
  } else if (locks_after == 0) {
    --share.holdings;
    owners_.at(request.owner).files.erase(request.file);
    forget_if_idle(request.owner);
  }
}

void LockTable::forget_if_idle(const LockOwner& owner) {
  const auto found = owners_.find(owner);
  if (found->second.files.empty() && found->second.waits.empty()) owners_.erase(found);
  const auto share = shares_.find(owner.payer());
  if (share->second.locks == 0 && share->second.waits == 0) shares_.erase(share);
}

LockTable::Share LockTable::share_of(const std::string& payer) const {
  const auto found = shares_.find(payer);
  return found == shares_.end() ? Share() : found->second;
}

}  // namespace nfs::state
