// The lock table's waits, and the offers that end them.
#include "nfs/state/lock_table.h"

namespace nfs::state {

bool LockTable::cancel(const LockRequest& request) {
  const std::lock_guard guard(mutex_);
  const File* file = find_file(request.file);
  const auto id = file != nullptr ? file->waits.find(request.owner, request.lock) : std::nullopt;
  if (id) withdraw_and_settle(*id);
  return id.has_value();
}

void LockTable::confirm(WaitId id) {
  const std::lock_guard guard(mutex_);
  if (waits_.contains(id)) accept(id);
}

void LockTable::decline(WaitId id) {
  const std::lock_guard guard(mutex_);
  if (waits_.contains(id)) withdraw_and_settle(id);
}

void LockTable::drop_if_overdue(WaitId id) {
  const std::lock_guard guard(mutex_);
  const auto wait = waits_.find(id);
  if (wait != waits_.end() && wait->second.deadline <= io::Clock::now()) withdraw_and_settle(id);
}

void LockTable::drop_waits(const fs::Handle& handle, const std::string& client) {
  const std::lock_guard guard(mutex_);
  const File* file = find_file(handle);
  if (file == nullptr) return;
  for (const auto* waiter : entries_of(client, file->waits.owners())) {
    for (const WaitId id : file->waits.waits_of(waiter->first)) withdraw(id);
  }
  settle(handle);
}

void LockTable::retry(const fs::Handle& handle) {
  const std::lock_guard guard(mutex_);
  const File* file = find_file(handle);
  if (file == nullptr) return;
  const std::set<LockedRange>& queues = file->waits.held_locally();
  settle(handle, std::vector<LockedRange>(queues.begin(), queues.end()));
}

bool LockTable::is_offered(WaitId id) const {
  const std::lock_guard guard(mutex_);
  const auto wait = waits_.find(id);
  return wait != waits_.end() && wait->second.offered;
}

std::optional<fs::Handle> LockTable::file_of(WaitId id) const {
  const std::lock_guard guard(mutex_);
  const auto wait = waits_.find(id);
  return wait == waits_.end() ? std::nullopt : std::optional(wait->second.request.file);
}

bool LockTable::has_wait_behind(const fs::Handle& handle, const std::string& client) const {
  const std::lock_guard guard(mutex_);
  const File* file = find_file(handle);
  if (file == nullptr) return false;
  for (const auto* holder : entries_of(client, file->locks.holdings())) {
    for (const auto& [last, lock] : holder->second.ranges.all()) {
      if (file->waits.any_queue_behind(lock, [](const LockedRange&) { return true; })) return true;
    }
  }
  return false;
}

std::set<fs::Handle> LockTable::held_locally() const {
  const std::lock_guard guard(mutex_);
  return held_locally_;
}

bool LockTable::needs_retry() const {
  const std::lock_guard guard(mutex_);
  return !held_locally_.empty();
}

std::optional<io::Clock::time_point> LockTable::next_deadline() const {
  const std::lock_guard guard(mutex_);
  return deadlines_.empty() ? std::nullopt : std::optional(deadlines_.begin()->first);
}

std::vector<WaitId> LockTable::take_overdue() {
  const std::lock_guard guard(mutex_);
  const auto now = io::Clock::now();
  std::vector<WaitId> overdue;
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    overdue.push_back(deadlines_.begin()->second);
    deadlines_.erase(deadlines_.begin());
  }
  return overdue;
}

LockTable::Outcome LockTable::start_wait(File& file, const LockRequest& request,
                                         OnOffer& on_offer) {
  if (const auto repeated = file.waits.find(request.owner, request.lock)) {
    Wait& wait = waits_.at(*repeated);
    wait.request.boot = request.boot;
    if (!request.polls) return Outcome::kWaiting;
    if (!wait.offered) {
      wait.on_offer = std::move(on_offer);
      set_deadline(*repeated, limits_.poll_patience);
      return Outcome::kWaiting;
    }
    withdraw(*repeated);  // Not all of it could be set aside, and the rest has been taken.
  }
  if (!has_room(file, request, request.lock.mode)) return Outcome::kOverLimit;
  if (share_of(request.owner.payer()).waits >= limits_.waiters_for_one(waits_.size())) {
    // One that polls gets by without a place in the queue.
    return request.polls ? Outcome::kConflict : Outcome::kOverLimit;
  }
  if (would_deadlock(request)) return Outcome::kDeadlock;
  const WaitId id{++waits_started_};
  waits_.emplace(id, Wait{request, std::move(on_offer)});
  file.waits.add(id, request);
  owners_[request.owner].waits.insert(id);
  ++shares_[request.owner.payer()].waits;
  if (request.polls) set_deadline(id, limits_.poll_patience);
  return Outcome::kWaiting;
}

void LockTable::set_deadline(WaitId id, io::Duration patience) {
  Wait& wait = waits_.at(id);
  deadlines_.erase({wait.deadline, id});
  wait.deadline = io::Clock::now() + patience;
  deadlines_.emplace(wait.deadline, id);
}

void LockTable::end_wait(WaitId id) {
  const auto node = waits_.extract(id);
  const Wait& wait = node.mapped();
  const LockOwner& owner = wait.request.owner;
  files_.at(wait.request.file).waits.remove(id, wait.request, wait.offered);
  deadlines_.erase({wait.deadline, id});
  owners_.at(owner).waits.erase(id);
  --shares_.at(owner.payer()).waits;
  forget_if_idle(owner);
}

void LockTable::withdraw(WaitId id) {
  const Wait wait = waits_.at(id);
  end_wait(id);
  if (!wait.offered) return;
  File& file = files_.at(wait.request.file);
  const ByteRange range = wait.request.lock.range;
  LockRanges kept = wait.firmly_held;
  for (const WaitId other : file.waits.offers_to(wait.request.owner, range)) {
    kept.set(waits_.at(other).request.lock);
  }
  for (const LockedRange& part : wait.firmly_held.within(range)) {
    if (wait.request.polls && part.mode == LockMode::kExclusive) kept.set(part);
  }
  LockRanges gained;
  gained.set(wait.request.lock);
  LockRequest change = wait.request;
  for (const LockedRange& part : kept.within(range)) {
    gained.clear(part.range);
    change.lock = part;
    // Bytes that the offer made shared stay so if another owner has since shared them.
    if (!file.locks.conflict(change.owner, part)) take(file, change);
  }
  for (const LockedRange& part : gained.within(range)) {
    change.lock = part;
    release(file, change);
  }
}

void LockTable::withdraw_and_settle(WaitId id) {
  const fs::Handle handle = waits_.at(id).request.file;
  withdraw(id);
  settle(handle);
}

// The owner keeps this lock, whatever becomes of its offers.
void LockTable::make_firm(const File& file, const LockRequest& request) {
  for (const WaitId id : file.waits.offers_to(request.owner, request.lock.range)) {
    waits_.at(id).firmly_held.set(request.lock);
  }
}

void LockTable::accept(WaitId id) {
  const LockRequest& request = waits_.at(id).request;
  make_firm(files_.at(request.file), request);
  end_wait(id);
}

// The owner gives these bytes up, so an offer of them can be neither delivered nor undone. But one
// that polls cannot have taken its offer, and must not be left with the rest of it.
void LockTable::end_offers(const File& file, const LockRequest& request) {
  for (const WaitId id : file.waits.offers_to(request.owner, request.lock.range)) {
    waits_.at(id).request.polls ? withdraw(id) : accept(id);
  }
}

// A client must not be told that it has an exclusive lock on bytes that are shared by now.
void LockTable::end_stronger_offers(const File& file, const LockRequest& request) {
  for (const WaitId id : file.waits.offers_to(request.owner, request.lock.range)) {
    const LockRequest& offered = waits_.at(id).request;
    if (!offered.polls && offered.lock.mode > request.lock.mode) accept(id);
  }
}

// `held`, less what the owner has only through offers that overlap the request.
LockRanges LockTable::without_offers(const File& file, const LockRequest& request,
                                     const std::vector<LockedRange>& held) const {
  LockRanges firm;
  for (const LockedRange& part : held) firm.set(part);
  for (const WaitId id : file.waits.offers_to(request.owner, request.lock.range)) {
    const Wait& other = waits_.at(id);
    const ByteRange range = other.request.lock.range;
    firm.clear(range);
    for (const LockedRange& part : other.firmly_held.within(range)) firm.set(part);
  }
  return firm;
}

// In the queue for `lock`. If one owner alone is in the way, that owner may stand in it too.
std::optional<WaitId> LockTable::first_unblocked(const File& file, const LockedRange& lock) const {
  const FileWaits::Queue* queue = file.waits.queue_for(lock);
  if (queue == nullptr) return std::nullopt;
  const LockOwner* blocker = nullptr;
  const auto note = [&](const LockOwner& holder, const LockedRange&) {
    blocker = &holder;
    return true;
  };
  if (!file.locks.any_in_the_way(nullptr, lock, note)) return *queue->begin();
  const auto own = file.waits.find(*blocker, lock);
  if (!own || !queue->contains(*own) || file.locks.any_in_the_way(blocker, lock, note)) {
    return std::nullopt;
  }
  return own;
}

// False if a local process is in the way.
bool LockTable::offer(File& file, WaitId id) {
  Wait& wait = waits_.at(id);
  const LockRequest& request = wait.request;
  const LockRanges& ranges = file.locks.ranges_of(request.owner);
  const std::vector<LockedRange> held = ranges.within(request.lock.range);
  // One that polls counts on its exclusive bytes until it asks again, so it is only told.
  const bool only_tells =
      request.polls && request.lock.mode == LockMode::kShared && ranges.conflict_with(request.lock);
  if (!only_tells && take(file, request) != KernelLocks::Taken::kYes) return false;
  end_stronger_offers(file, request);
  wait.firmly_held = without_offers(file, request, held);
  wait.offered = true;
  file.waits.mark_offered(id, request);
  if (request.polls) set_deadline(id, limits_.offer_patience);
  wait.on_offer(id);
  return true;
}

// Looks at `queues`, and at those for bytes that have been loosened. No other can have come free.
void LockTable::serve_waiters(File& file, std::vector<LockedRange> queues) {
  std::map<WaitId, LockedRange> fronts;
  while (true) {
    // An offer that makes an exclusive lock shared can free earlier waiters.
    for (const ByteRange range : std::exchange(file.loosened, {})) {
      file.waits.any_queue_behind({range, LockMode::kExclusive}, [&](const LockedRange& lock) {
        queues.push_back(lock);
        return false;
      });
    }
    for (const LockedRange& lock : std::exchange(queues, {})) {
      file.waits.set_held_locally(lock, false);
      if (const auto id = first_unblocked(file, lock)) fronts.emplace(*id, lock);
    }
    if (fronts.empty()) return;
    const auto [id, lock] = *fronts.begin();
    fronts.erase(fronts.begin());
    if (first_unblocked(file, lock) == id && !offer(file, id)) {
      file.waits.set_held_locally(lock, true);
    } else {
      queues.push_back(lock);
    }
  }
}

// Serves the file's waiters, and closes it if nobody is left.
void LockTable::settle(fs::Handle handle, std::vector<LockedRange> queues) {
  File& file = files_.at(handle);
  serve_waiters(file, std::move(queues));
  if (file.waits.held_locally().empty()) {
    held_locally_.erase(handle);
  } else {
    held_locally_.insert(handle);
  }
  if (!file.waits.owners().empty() || !file.locks.holdings().empty()) return;
  auto unused = files_.extract(handle);
  const MutexReleased released(mutex_);
  unused = {};
}

}  // namespace nfs::state
