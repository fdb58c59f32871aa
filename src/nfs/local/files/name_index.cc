#include "nfs/local/files/name_index.h"

#include <algorithm>

namespace nfs::local {
namespace {

constexpr size_t kMaxIndexes = 1024;
constexpr size_t kMaxAddedNames = 4096;  // The next build finds the rest.
constexpr size_t kAddedNameOverheadBytes = 128;
constexpr size_t kFewNames = 1024;  // About a page's worth.
constexpr auto kAbandonedAfter = std::chrono::seconds(60);

}  // namespace

NameIndex::NameIndex(NameIndexes& store, const fs::Handle& directory, fs::Cookie position,
                     size_t allowed_bytes)
    : store_(store), directory_(directory), position_(position), allowed_bytes_(allowed_bytes) {}

NameIndex::~NameIndex() { store_.refund(*this, charged_bytes_); }

bool NameIndex::add(fs::Cookie cookie, uint64_t inode, std::string_view name) {
  ++names_read_;
  while (covers(cookie)) {
    if (make_room(entries_, 1) && make_room(names_, name.size() + 1)) {
      entries_.push_back({cookie, inode, names_.size()});
      names_.insert(names_.end(), name.begin(), name.end());
      names_.push_back('\0');
      break;
    }
    if (!narrow()) return false;
  }
  return true;
}

template <class T>
bool NameIndex::make_room(std::vector<T>& items, size_t more) {
  const size_t old_count = items.capacity();
  if (items.size() + more <= old_count) return true;
  const size_t new_count = std::max(old_count + old_count / 2 + more, 4096 / sizeof(T));
  if (charged_bytes_ + (new_count - old_count) * sizeof(T) > allowed_bytes_) return false;
  // Both blocks exist for a moment.
  if (!store_.charge(*this, new_count * sizeof(T))) return false;
  items.reserve(new_count);
  store_.refund(*this, old_count * sizeof(T));
  return true;
}

// Gives up what the listing has passed, or else the later half of the rest.
bool NameIndex::narrow() {
  constexpr size_t kLeastEntries = 8;
  if (first_after_ != position_) {
    first_after_ = position_;
  } else if (entries_.size() >= kLeastEntries) {
    const auto highest = std::ranges::max(entries_, {}, &Entry::cookie).cookie;
    const auto first = static_cast<uint64_t>(first_after_);
    last_ = fs::Cookie{first + (static_cast<uint64_t>(highest) - first) / 2};
    if (last_ == first_after_) return false;
  } else {
    return false;
  }
  std::erase_if(entries_, [this](const Entry& entry) { return !covers(entry.cookie); });
  size_t end = 0;
  for (Entry& entry : entries_) {
    const size_t bytes = std::strlen(name_of(entry)) + 1;
    std::memmove(&names_[end], name_of(entry), bytes);
    entry.name_start = std::exchange(end, end + bytes);
  }
  names_.resize(end);
  return true;
}

// A name that is removed and made again while the directory is read may have come twice.
void NameIndex::sort() {
  std::sort(entries_.begin(), entries_.end(),
            [](const Entry& left, const Entry& right) { return left.cookie < right.cookie; });
  const auto is_same = [this](const Entry& left, const Entry& right) {
    return left.cookie == right.cookie && std::strcmp(name_of(left), name_of(right)) == 0;
  };
  entries_.erase(std::unique(entries_.begin(), entries_.end(), is_same), entries_.end());
}

std::span<const NameIndex::Entry> NameIndex::after(fs::Cookie position) const {
  return {std::ranges::upper_bound(entries_, position, {}, &Entry::cookie), entries_.end()};
}

bool NameIndex::has_paid_off() const {
  return names_read_ <= kFewNames || listed_ >= names_read_ / 2;
}

// Never destroyed, since a thread may still be listing when the process ends.
NameIndexes& NameIndexes::of_process() {
  static auto* const indexes = new NameIndexes(kProcessBytes);
  return *indexes;
}

NameIndexes::Ref NameIndexes::find(const fs::Handle& directory, fs::Cookie position) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(by_age_.begin(), by_age_.end(), [&](const Ref& index) {
    return index->is_published_ && index->directory_ == directory &&
           position >= index->first_after_ && (position < index->last_ || index->reaches_the_end());
  });
  if (found == by_age_.end()) return nullptr;
  (*found)->is_finished_ = false;
  (*found)->used_at_ = io::Clock::now();
  by_age_.splice(by_age_.end(), by_age_, found);
  return *found;
}

NameIndexes::Ref NameIndexes::begin(const fs::Handle& directory, fs::Cookie position) {
  std::unique_lock lock(mutex_);
  Ref index = std::make_shared<NameIndex>(*this, directory, position, fair_share_bytes());
  index->used_at_ = io::Clock::now();
  by_age_.push_back(index);
  const bool too_many = by_age_.size() > kMaxIndexes;
  lock.unlock();
  if (too_many) drop_oldest();
  return index;
}

// Listings that together need more than there is each get a part. Otherwise they would push out
// one another's indexes at every page.
size_t NameIndexes::fair_share_bytes() const {
  const auto abandoned = io::Clock::now() - kAbandonedAfter;
  size_t others = 0;
  size_t others_bytes = 0;
  for (const Ref& index : by_age_) {
    if (index->is_finished_ || index->used_at_ < abandoned) continue;
    ++others;
    others_bytes += index->charged_bytes_;
  }
  // An index that grows needs up to two thirds as much again.
  const size_t spare_bytes = max_bytes_ - std::min(max_bytes_, others_bytes);
  return std::max(spare_bytes, max_bytes_ / (others + 1)) * 3 / 5;
}

void NameIndexes::publish(NameIndex& index, const std::optional<fs::Time>& exact_at) {
  const std::lock_guard lock(mutex_);
  index.exact_at_ = exact_at;
  index.is_published_ = true;
}

void NameIndexes::note_finished(const Ref& index) {
  const std::lock_guard lock(mutex_);
  index->is_finished_ = true;
  const auto found = std::find(by_age_.begin(), by_age_.end(), index);
  if (found != by_age_.end()) by_age_.splice(by_age_.begin(), by_age_, found);
}

void NameIndexes::drop(const Ref& index) {
  drop_if([&](const NameIndex& other) { return &other == index.get(); });
}

void NameIndexes::drop_inexact(const fs::Handle& directory,
                               const std::optional<fs::Time>& changed) {
  drop_if([&](const NameIndex& index) {
    return index.directory_ == directory && !index.is_exact_at(changed);
  });
}

void NameIndexes::drop_finished(const fs::Handle& directory) {
  drop_if(
      [&](const NameIndex& index) { return index.is_finished_ && index.directory_ == directory; });
}

void NameIndexes::drop_if(const std::function<bool(const NameIndex&)>& is_unwanted) {
  std::list<Ref> dropped;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  for (auto next = by_age_.begin(); next != by_age_.end();) {
    const auto at = next++;
    if (is_unwanted(**at)) dropped.splice(dropped.end(), by_age_, at);
  }
}

// Of those that no call is using.
bool NameIndexes::drop_oldest() {
  Ref dropped;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  const auto oldest = std::find_if(by_age_.begin(), by_age_.end(),
                                   [](const Ref& index) { return index.use_count() == 1; });
  if (oldest == by_age_.end()) return false;
  dropped = std::move(*oldest);
  by_age_.erase(oldest);
  return true;
}

void NameIndexes::note_added(const fs::Handle& directory, fs::Cookie cookie, uint64_t inode,
                             std::string_view name) {
  const std::lock_guard lock(mutex_);
  for (const Ref& index : by_age_) {
    if (index->directory_ != directory || index->added_.size() >= kMaxAddedNames) continue;
    if (index->added_.contains(cookie) ||
        charge_if_free(*index, kAddedNameOverheadBytes + name.size())) {
      index->added_[cookie] = {cookie, inode, std::string(name)};
    }
  }
}

std::optional<NameIndex::Added> NameIndexes::added_after(const NameIndex& index,
                                                         fs::Cookie position) {
  const std::lock_guard lock(mutex_);
  const auto next = index.added_.upper_bound(position);
  if (next == index.added_.end() || next->first > index.last_) return std::nullopt;
  return next->second;
}

bool NameIndexes::charge_if_free(NameIndex& index, size_t bytes) {
  size_t used = used_bytes_;
  do {
    if (used + bytes > max_bytes_) return false;
  } while (!used_bytes_.compare_exchange_weak(used, used + bytes));
  index.charged_bytes_ += bytes;
  return true;
}

bool NameIndexes::charge(NameIndex& index, size_t bytes) {
  while (!charge_if_free(index, bytes)) {
    if (!drop_oldest()) return false;
  }
  return true;
}

void NameIndexes::refund(NameIndex& index, size_t bytes) {
  index.charged_bytes_ -= bytes;
  used_bytes_ -= bytes;
}

}  // namespace nfs::local
