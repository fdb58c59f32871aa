// Tells whether a call was alone in changing a file, without making calls wait for each other.
#pragma once

#include <array>
#include <atomic>

#include "nfs/fs/scatter.h"

namespace nfs::state {

// Files share counters, so now and then a call that was alone is not told so. Thread-safe.
class ChangeCounters {
 private:
  friend class ChangeWindow;

  // The high half counts the windows ever opened, and the low half those that are open.
  std::array<std::atomic<uint64_t>, 16384> counters_{};
};

// Open it before reading the attributes that precede a change.
class ChangeWindow {
 public:
  ChangeWindow(ChangeCounters& counters, uint64_t inode)
      : counter_(counters.counters_[fs::scatter(inode) % counters.counters_.size()]),
        found_(counter_.fetch_add(kOneWindow)) {}
  ChangeWindow(const ChangeWindow&) = delete;
  ~ChangeWindow() {
    if (open_) close();
  }

  // True if no other window on the file overlapped this one.
  bool close() {
    open_ = false;
    const bool nobody_came = counter_.fetch_sub(1) == found_ + kOneWindow;
    return nobody_came && static_cast<uint32_t>(found_) == 0;
  }

 private:
  static constexpr uint64_t kOneWindow = (uint64_t{1} << 32) + 1;

  std::atomic<uint64_t>& counter_;
  const uint64_t found_;
  bool open_ = true;
};

}  // namespace nfs::state
