// The one point that every change to a file's data, attributes or names passes.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <utility>

#include "nfs/fs/scatter.h"
#include "nfs/fs/types.h"

namespace nfs::state {

// The same under every export and handle.
struct FileKey {
  uint64_t device = 0;
  uint64_t inode = 0;
  auto operator<=>(const FileKey&) const = default;
};

// For whoever must act before a file changes, as in recalling a delegation.
class ChangeWatcher {
 public:
  // Called on any thread, and must not block a worker's. The file is_changing() already. A failure,
  // such as kTryLater, is the call's answer, and the file is left as it is.
  virtual fs::Result<void> before_change(const FileKey& file) = 0;

 protected:
  ~ChangeWatcher() = default;
};

// The latest change to any of the few files that share an entry.
struct LastChange {
  static constexpr unsigned kNumberBits = 28;
  static constexpr unsigned kTagBits = 18;
  static constexpr unsigned kSecondBits = 18;

  // What to add to the time of last change of the file with `file_tag`. Another file's change adds
  // nothing, unless it may have displaced one of this file's in a tick that can still see more.
  uint64_t number_for(uint32_t file_tag, const fs::Time& changed) const {
    constexpr uint64_t kCoarsestTickSeconds = 2;
    const uint64_t distance =
        (second + kCoarsestTickSeconds - static_cast<uint64_t>(changed.seconds)) %
        (uint64_t{1} << kSecondBits);
    return tag == file_tag || distance <= 2 * kCoarsestTickSeconds ? number : 0;
  }

  bool operator==(const LastChange&) const = default;

  uint64_t number : kNumberBits;
  uint64_t tag : kTagBits;        // Of the file's inode number.
  uint64_t second : kSecondBits;  // By the time of day.
};

// Where a file stood in the order of changes. Take it before reading the file's attributes.
class ChangeMark {
 public:
  ChangeMark() = default;

  // Of attributes that were read after the mark was taken.
  fs::ChangeId change_id(const fs::Time& changed) const {
    return fs::ChangeId{static_cast<uint64_t>(changed.seconds) * 1'000'000'000 +
                        changed.nanoseconds + last_change_.number_for(tag_, changed)};
  }

  bool operator==(const ChangeMark&) const = default;

 private:
  friend class ChangePoint;
  friend class ChangeWindow;

  ChangeMark(uint64_t windows, LastChange last_change, uint32_t tag)
      : windows_(windows), last_change_(last_change), tag_(tag) {}

  uint64_t windows_ = 0;
  LastChange last_change_{};
  uint32_t tag_ = 0;
};

// One change to one file, from ChangePoint::begin() until it is closed or destroyed.
class [[nodiscard]] ChangeWindow {
 public:
  ChangeWindow(ChangeWindow&& other) noexcept
      : slot_(std::exchange(other.slot_, nullptr)),
        last_change_(other.last_change_),
        tag_(other.tag_),
        windows_(other.windows_),
        began_alone_(other.began_alone_) {}
  ~ChangeWindow() {
    if (slot_ != nullptr) leave(as_change());
  }

  // Once. `before` was read after begin()'s mark was taken, and `after` just now.
  void close(const fs::Attributes& before, const fs::Result<fs::Attributes>& after,
             fs::Change& change);
  // In place of close(), if nothing has changed. The file keeps its change id.
  void abandon();

 private:
  friend class ChangePoint;

  // The high half counts the windows ever opened, and so numbers them. The low half counts those
  // that are open. Files share slots, so now and then a call that was alone is not told so.
  using Slot = std::atomic<uint64_t>;

  ChangeWindow(Slot& slot, std::atomic<LastChange>& last_change, uint32_t tag,
               const ChangeMark& mark);
  LastChange as_change() const;
  bool leave(LastChange change);

  Slot* slot_;
  std::atomic<LastChange>& last_change_;
  uint32_t tag_;
  uint64_t windows_;  // The slot's count, with this one in it.
  bool began_alone_;
};

// Tells a watcher of each change before it is made, gives files their change ids, and tells
// whether a call was alone in changing a file, without making calls wait for each other.
// Thread-safe.
class ChangePoint {
 public:
  // Null for none. It must outlast the calls that are running.
  void set_watcher(ChangeWatcher* watcher) { watcher_ = watcher; }

  ChangeMark mark(uint64_t inode) const {
    const uint64_t hash = fs::scatter(inode);
    const uint64_t windows = slots_[hash % kSlots].load();
    return {windows, last_changes_[hash % kLastChanges].load(std::memory_order_acquire),
            tag_of(hash)};
  }

  // Whether a window is open on the file, or on one that shares its slot. If not, a watcher that
  // was set before this call is told of the next change.
  bool is_changing(uint64_t inode) const {
    return static_cast<uint32_t>(slots_[fs::scatter(inode) % kSlots].load()) != 0;
  }

  // Change the file only while the window is open. The change is atomic if no other overlaps the
  // time from `mark` until the window closes.
  fs::Result<ChangeWindow> begin(const FileKey& file, const ChangeMark& mark = {});

  // For whoever holds opens that may give way, as an expired client's do. The handler gives true if
  // it has closed one. It is called on any thread, a worker's too, so it must not block. A call
  // that has begun may outlast its replacement.
  using ShareConflictHandler = std::function<bool(uint64_t inode)>;
  void set_share_conflict_handler(ShareConflictHandler handler);
  // True if an open that met a share reservation is worth another try.
  bool resolve_share_conflict(uint64_t inode);

 private:
  static constexpr size_t kSlots = 16384;
  static constexpr size_t kLastChanges = 8 * kSlots;  // The files of an entry share a slot too.

  static uint32_t tag_of(uint64_t hash) {
    return static_cast<uint32_t>(hash / kLastChanges % (1U << LastChange::kTagBits));
  }

  std::atomic<ChangeWatcher*> watcher_ = nullptr;
  std::array<ChangeWindow::Slot, kSlots> slots_{};
  std::array<std::atomic<LastChange>, kLastChanges> last_changes_{};
  std::mutex handler_mutex_;
  ShareConflictHandler share_conflict_handler_;
};

}  // namespace nfs::state
