#include "nfs/state/change_point.h"

namespace nfs::state {
namespace {

constexpr uint64_t kOneWindow = (uint64_t{1} << 32) + 1;

}  // namespace

fs::Result<ChangeWindow> ChangePoint::begin(const FileKey& file, const ChangeMark& mark) {
  // The window comes first, so that a watcher that is being set either sees it or is told.
  ChangeWindow window(slots_[index_of(file.inode)], mark);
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

ChangeWindow::ChangeWindow(Slot& slot, const ChangeMark& mark)
    : slot_(&slot),
      windows_(slot.windows += kOneWindow),
      began_alone_(windows_ == mark.windows_ + kOneWindow && static_cast<uint32_t>(windows_) == 1) {
}

void ChangeWindow::close(const fs::Attributes& before, const fs::Result<fs::Attributes>& after,
                         fs::Change& change) {
  const bool was_alone = leave();
  change.before = before;
  change.atomic = was_alone && after;
  if (!after) return;
  change.after = *after;
  change.after->change = ChangeMark(windows_, number()).change_id(after->changed);
}

// True if no other window on the file overlapped this one.
bool ChangeWindow::leave() {
  Slot& slot = *std::exchange(slot_, nullptr);
  slot.last_closed.store(number(), std::memory_order_release);
  const bool nobody_came = slot.windows.fetch_sub(1) == windows_;
  return began_alone_ && nobody_came;
}

void ChangeWindow::abandon() { --std::exchange(slot_, nullptr)->windows; }

}  // namespace nfs::state
