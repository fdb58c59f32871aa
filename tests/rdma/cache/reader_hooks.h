// Ways to interfere with the thread that reads the kernel's events.
#pragma once

#include <atomic>

#include "rdma/registration_cache/unmap_monitor.h"

namespace rdmapool::testing {

// Stops the reader at one point until resume().
class PausedReader final : cache::ReaderHook {
 public:
  enum class Point { kBeforeRead, kBeforeRecord };

  explicit PausedReader(Point point)
      : point_(point), monitor_(std::move(*cache::UnmapMonitor::join())) {
    monitor_->set_hook(this);
  }
  ~PausedReader() override {
    resume();
    monitor_->set_hook(nullptr);
  }

  void wait_until_paused() const { paused_.wait(false); }
  void resume() {
    resumed_ = true;
    resumed_.notify_all();
  }

 private:
  void before_read() override { pause_if_at(Point::kBeforeRead); }
  bool before_record() override {
    pause_if_at(Point::kBeforeRecord);
    return true;
  }
  void pause_if_at(Point point) {
    if (point != point_) return;
    paused_ = true;
    paused_.notify_all();
    resumed_.wait(false);
  }

  Point point_;
  cache::UnmapMonitor::Share monitor_;
  std::atomic<bool> paused_ = false;
  std::atomic<bool> resumed_ = false;
};

// Turns the notifier off: events are read and thrown away.
class DeafReader final : cache::ReaderHook {
 public:
  DeafReader() : monitor_(std::move(*cache::UnmapMonitor::join())) { monitor_->set_hook(this); }
  ~DeafReader() override { monitor_->set_hook(nullptr); }

 private:
  void before_read() override {}
  bool before_record() override { return false; }

  cache::UnmapMonitor::Share monitor_;
};

}  // namespace rdmapool::testing
