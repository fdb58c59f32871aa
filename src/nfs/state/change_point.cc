#include "nfs/state/change_point.h"

#include <ctime>

namespace nfs::state {
namespace {

constexpr uint64_t kOneWindow = (uint64_t{1} << 32) + 1;

}  // namespace

fs::Result<ChangeWindow> ChangePoint::begin(const FileKey& file, const ChangeMark& mark) {
  // The window comes first, so that a watcher that is being set either sees it or is told.
  const uint64_t hash = fs::scatter(file.inode);
  ChangeWindow window(slots_[hash % kSlots], last_changes_[hash % kLastChanges], tag_of(hash),
                      mark);
  if (ChangeWatcher* watcher = watcher_.load()) {
    if (auto allowed = watcher->before_change(file); !allowed) {
      window.abandon();
      return allowed.error();
    }
  }
  return window;
}

void ChangePoint::set_share_conflict_handler(ShareConflictHandler handler) {
  const std::lock_guard lock(handler_mutex_);
  share_conflict_handler_.swap(handler);
}

bool ChangePoint::resolve_share_conflict(uint64_t inode) {
  std::unique_lock lock(handler_mutex_);
  const ShareConflictHandler handler = share_conflict_handler_;
  lock.unlock();
  return handler && handler(inode);
}

ChangeWindow::ChangeWindow(Slot& slot, std::atomic<LastChange>& last_change, uint32_t tag,
                           const ChangeMark& mark)
    : slot_(&slot),
      last_change_(last_change),
      tag_(tag),
      windows_(slot += kOneWindow),
      began_alone_(windows_ == mark.windows_ + kOneWindow && static_cast<uint32_t>(windows_) == 1) {
}

void ChangeWindow::close(const fs::Attributes& before, const fs::Result<fs::Attributes>& after,
                         fs::Change& change) {
  const LastChange made = as_change();
  const bool was_alone = leave(made);
  change.before = before;
  change.atomic = was_alone && after;
  if (!after) return;
  change.after = *after;
  change.after->change = ChangeMark(windows_, made, tag_).change_id(after->changed);
}

LastChange ChangeWindow::as_change() const {
  constexpr auto kLowBits = [](unsigned bits) { return (uint64_t{1} << bits) - 1; };
  constexpr uint64_t kNumbers = kLowBits(LastChange::kNumberBits);
  constexpr uint64_t kTags = kLowBits(LastChange::kTagBits);
  constexpr uint64_t kSeconds = kLowBits(LastChange::kSecondBits);
  return {(windows_ >> 32) & kNumbers, tag_ & kTags,
          static_cast<uint64_t>(std::time(nullptr)) & kSeconds};
}

// True if no other window on the file overlapped this one.
bool ChangeWindow::leave(LastChange change) {
  Slot& slot = *std::exchange(slot_, nullptr);
  last_change_.store(change, std::memory_order_release);
  const bool nobody_came = slot.fetch_sub(1) == windows_;
  return began_alone_ && nobody_came;
}

void ChangeWindow::abandon() { --*std::exchange(slot_, nullptr); }

}  // namespace nfs::state
