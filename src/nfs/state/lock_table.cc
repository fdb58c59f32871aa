#include "nfs/state/lock_table.h"

namespace nfs::state {

using Taken = LockedFile::Taken;

std::optional<LockConflict> LockTable::test(const LockRequest& request, io::Fd fd) {
  const std::lock_guard guard(mutex_);
  const File* file = find_file(request.file);
  if (file == nullptr) return local_conflict(fd.get(), request.lock);
  const auto conflict = file->locks.conflict(request.owner, request.lock);
  return conflict ? conflict : local_conflict(file->locks.fd(), request.lock);
}

LockTable::Outcome LockTable::lock(const LockRequest& request, io::Fd fd, OnOffer on_offer) {
  const std::lock_guard guard(mutex_);
  drop_other_boot(request);
  // If a local process has let go since the last retry, those who waited come first.
  if (held_locally_.contains(request.file)) settle(request.file);
  File* file = open_file(request, std::move(fd));
  if (file == nullptr) return Outcome::kOverLimit;
  const Outcome outcome = lock_in(*file, request, on_offer);
  settle(request.file);
  return outcome;
}

LockTable::Outcome LockTable::unlock(const LockRequest& request) {
  const std::lock_guard guard(mutex_);
  File* file = find_file(request.file);
  if (file == nullptr) return Outcome::kGranted;
  if (!has_room(*file, request, std::nullopt)) return Outcome::kOverLimit;
  end_offers(*file, request);
  release(*file, request.owner, request.lock.range);
  settle(request.file);
  return Outcome::kGranted;
}

bool LockTable::cancel(const LockRequest& request) {
  const std::lock_guard guard(mutex_);
  const File* file = find_file(request.file);
  const auto id = file != nullptr ? find_wait(*file, request) : std::nullopt;
  if (id) withdraw(*id);
  return id.has_value();
}

bool LockTable::holds(const LockRequest& request) const {
  const std::lock_guard guard(mutex_);
  const auto file = files_.find(request.file);
  return file != files_.end() && file->second.locks.ranges_of(request.owner).holds(request.lock);
}

bool LockTable::is_offered(WaitId id) const {
  const std::lock_guard guard(mutex_);
  const auto wait = waits_.find(id);
  return wait != waits_.end() && wait->second.offered;
}

void LockTable::confirm(WaitId id) {
  const std::lock_guard guard(mutex_);
  if (waits_.contains(id)) accept(id);
}

void LockTable::decline(WaitId id) {
  const std::lock_guard guard(mutex_);
  if (waits_.contains(id)) withdraw(id);
}

void LockTable::release_client(const std::string& client, uint32_t current_boot) {
  const std::lock_guard guard(mutex_);
  std::vector<fs::Handle> handles;
  for (auto& [handle, file] : files_) {
    std::vector<LockOwner> owners;
    for (const auto& [owner, holding] : file.locks.holdings()) {
      if (owner.client == client && holding.boot != current_boot) owners.push_back(owner);
    }
    const std::set<WaitId> waits = file.waits;
    for (const WaitId id : waits) {
      const LockRequest& request = waits_.at(id).request;
      if (request.owner.client == client && request.boot != current_boot) end_wait(id);
    }
    for (const LockOwner& owner : owners) {
      end_offers(file, {handle, owner});
      release(file, owner, ByteRange());
    }
    if (!owners.empty() || waits != file.waits) handles.push_back(handle);
  }
  for (const fs::Handle& handle : handles) settle(handle);
}

bool LockTable::has_client(const std::string& client) const {
  const std::lock_guard guard(mutex_);
  return shares_.contains(client);
}

bool LockTable::needs_retry() const {
  const std::lock_guard guard(mutex_);
  return !held_locally_.empty();
}

void LockTable::retry() {
  const std::lock_guard guard(mutex_);
  for (const fs::Handle& handle : std::set<fs::Handle>(held_locally_)) settle(handle);
}

LockCounts LockTable::counts() const {
  const std::lock_guard guard(mutex_);
  return {shares_.size(), files_.size(), lock_count_, waits_.size()};
}

LockTable::File* LockTable::find_file(const fs::Handle& handle) {
  const auto found = files_.find(handle);
  return found == files_.end() ? nullptr : &found->second;
}

LockTable::File* LockTable::open_file(const LockRequest& request, io::Fd fd) {
  if (File* file = find_file(request.file)) {
    if (request.lock.mode == LockMode::kExclusive) file->locks.prefer_writable(std::move(fd));
    return file;
  }
  const Share share = share_of(request.owner.client);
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
  bool dropped = held != file->locks.holdings().end() && is_other(held->second.boot);
  if (dropped) {
    end_offers(*file, {request.file, request.owner});
    release(*file, request.owner, ByteRange());
  }
  for (auto at = file->waits.begin(); at != file->waits.end();) {
    const WaitId id = *at++;
    const LockRequest& waiting = waits_.at(id).request;
    if (!is_other(waiting.boot) || waiting.owner != request.owner) continue;
    end_wait(id);
    dropped = true;
  }
  if (dropped) settle(request.file);
}

LockTable::Outcome LockTable::lock_in(File& file, const LockRequest& request, OnOffer& on_offer) {
  if (!has_room(file, request, request.lock.mode)) return Outcome::kOverLimit;
  if (!file.locks.conflict(request.owner, request.lock)) {
    const Taken taken = take(file, request);
    if (taken == Taken::kFailed) return Outcome::kFailed;
    if (taken == Taken::kYes) {
      end_stronger_offers(file, request);
      make_firm(file, request);
      if (const auto repeated = find_wait(file, request)) end_wait(*repeated);
      return Outcome::kGranted;
    }
  }
  return on_offer ? start_wait(file, request, on_offer) : Outcome::kConflict;
}

LockTable::Outcome LockTable::start_wait(File& file, const LockRequest& request,
                                         OnOffer& on_offer) {
  if (const auto repeated = find_wait(file, request)) {
    waits_.at(*repeated).request.boot = request.boot;
    return Outcome::kWaiting;
  }
  if (share_of(request.owner.client).waits >= limits_.waiters_per_client) {
    return Outcome::kOverLimit;
  }
  if (would_deadlock(request)) return Outcome::kDeadlock;
  const WaitId id{++waits_started_};
  waits_.emplace(id, Wait{request, std::move(on_offer)});
  file.waits.insert(id);
  ++shares_[request.owner.client].waits;
  return Outcome::kWaiting;
}

// Whether those in the way wait, however indirectly, for the one who asks.
bool LockTable::would_deadlock(const LockRequest& request) const {
  std::multimap<std::reference_wrapper<const LockOwner>, const LockRequest*, std::less<LockOwner>>
      unvisited;
  for (const auto& [id, wait] : waits_) {
    if (!wait.offered) unvisited.emplace(wait.request.owner, &wait.request);
  }
  std::vector<const LockRequest*> blocked = {&request};
  while (!blocked.empty()) {
    const LockRequest& next = *blocked.back();
    blocked.pop_back();
    for (const auto& [holder, holding] : files_.at(next.file).locks.holdings()) {
      if (holder == next.owner || !holding.ranges.conflict_with(next.lock)) continue;
      if (holder == request.owner) return true;
      const auto [first, end] = unvisited.equal_range(holder);
      for (auto at = first; at != end; ++at) blocked.push_back(at->second);
      unvisited.erase(first, end);
    }
  }
  return false;
}

bool LockTable::has_room(const File& file, const LockRequest& request,
                         std::optional<LockMode> mode) const {
  const LockRanges& held = file.locks.ranges_of(request.owner);
  const size_t after = held.size_after(request.lock.range, mode);
  return after <= held.size() ||
         share_of(request.owner.client).locks + after - held.size() <= limits_.locks_per_client;
}

Taken LockTable::take(File& file, const LockRequest& request) {
  const size_t before = file.locks.ranges_of(request.owner).size();
  const Taken taken = file.locks.take(request.owner, request.lock, request.boot);
  recount(request.owner.client, before, file.locks.ranges_of(request.owner).size());
  return taken;
}

void LockTable::release(File& file, const LockOwner& owner, ByteRange range) {
  const size_t before = file.locks.ranges_of(owner).size();
  file.locks.release(owner, range);
  recount(owner.client, before, file.locks.ranges_of(owner).size());
}

void LockTable::recount(const std::string& client, size_t locks_before, size_t locks_after) {
  Share& share = shares_[client];
  share.locks = share.locks + locks_after - locks_before;
  lock_count_ = lock_count_ + locks_after - locks_before;
  if (locks_before > 0) --share.holdings;
  if (locks_after > 0) ++share.holdings;
  if (share.locks == 0 && share.waits == 0) shares_.erase(client);
}

LockTable::Share LockTable::share_of(const std::string& client) const {
  const auto found = shares_.find(client);
  return found == shares_.end() ? Share() : found->second;
}

std::optional<WaitId> LockTable::find_wait(const File& file, const LockRequest& request) const {
  for (const WaitId id : file.waits) {
    const LockRequest& waiting = waits_.at(id).request;
    if (waiting.lock == request.lock && waiting.owner == request.owner) return id;
  }
  return std::nullopt;
}

void LockTable::end_wait(WaitId id) {
  const auto node = waits_.extract(id);
  const LockRequest& request = node.mapped().request;
  files_.at(request.file).waits.erase(id);
  --shares_.at(request.owner.client).waits;
  recount(request.owner.client, 0, 0);
}

void LockTable::withdraw(WaitId id) {
  const Wait wait = waits_.at(id);
  end_wait(id);
  if (wait.offered) {
    File& file = files_.at(wait.request.file);
    LockRanges gained;
    gained.set(wait.request.lock);
    LockRequest restore = wait.request;
    LockRanges kept = wait.firmly_held;
    for (const WaitId other : overlapping_offers(file, wait.request)) {
      kept.set(waits_.at(other).request.lock);
    }
    for (const LockedRange& part : kept.within(wait.request.lock.range)) {
      gained.clear(part.range);
      restore.lock = part;
      // Bytes that the offer made shared stay so if another owner has since shared them.
      if (!file.locks.conflict(restore.owner, part)) take(file, restore);
    }
    for (const LockedRange& part : gained.within(ByteRange())) {
      release(file, restore.owner, part.range);
    }
  }
  settle(wait.request.file);
}

// Those to the request's owner.
std::vector<WaitId> LockTable::overlapping_offers(const File& file,
                                                  const LockRequest& request) const {
  std::vector<WaitId> offers;
  for (const WaitId id : file.waits) {
    const Wait& wait = waits_.at(id);
    if (wait.offered && wait.request.owner == request.owner &&
        wait.request.lock.range.overlaps(request.lock.range)) {
      offers.push_back(id);
    }
  }
  return offers;
}

// The owner keeps this lock, whatever becomes of its offers.
void LockTable::make_firm(const File& file, const LockRequest& request) {
  for (const WaitId id : overlapping_offers(file, request)) {
    waits_.at(id).firmly_held.set(request.lock);
  }
}

void LockTable::accept(WaitId id) {
  const LockRequest& request = waits_.at(id).request;
  make_firm(files_.at(request.file), request);
  end_wait(id);
}

// The owner gives these bytes up, so an offer of them can be neither delivered nor undone.
void LockTable::end_offers(const File& file, const LockRequest& request) {
  for (const WaitId id : overlapping_offers(file, request)) accept(id);
}

// A client must not be told that it has an exclusive lock on bytes that are shared by now.
void LockTable::end_stronger_offers(const File& file, const LockRequest& request) {
  for (const WaitId id : overlapping_offers(file, request)) {
    if (waits_.at(id).request.lock.mode > request.lock.mode) accept(id);
  }
}

// `held`, less what the owner has only through offers that overlap the request.
LockRanges LockTable::without_offers(const File& file, const LockRequest& request,
                                     const std::vector<LockedRange>& held) const {
  LockRanges firm;
  for (const LockedRange& part : held) firm.set(part);
  for (const WaitId id : overlapping_offers(file, request)) {
    const Wait& offer = waits_.at(id);
    const ByteRange range = offer.request.lock.range;
    firm.clear(range);
    for (const LockedRange& part : offer.firmly_held.within(range)) firm.set(part);
  }
  return firm;
}

bool LockTable::offer_to_next(const fs::Handle& handle, File& file) {
  held_locally_.erase(handle);
  for (const WaitId id : file.waits) {
    Wait& wait = waits_.at(id);
    const LockRequest& request = wait.request;
    if (wait.offered || file.locks.conflict(request.owner, request.lock)) continue;
    const auto held = file.locks.ranges_of(request.owner).within(request.lock.range);
    if (take(file, request) != Taken::kYes) {
      held_locally_.insert(handle);
      continue;
    }
    end_stronger_offers(file, request);
    wait.firmly_held = without_offers(file, request, held);
    wait.offered = true;
    wait.on_offer(id);
    return true;
  }
  return false;
}

// Serves the file's waiters, and closes it if nobody is left.
void LockTable::settle(fs::Handle handle) {
  File& file = files_.at(handle);
  // From the front each time: a grant that makes an exclusive lock shared can free earlier waiters.
  while (offer_to_next(handle, file)) {
  }
  if (file.waits.empty() && file.locks.holdings().empty()) files_.erase(handle);
}

}  // namespace nfs::state
