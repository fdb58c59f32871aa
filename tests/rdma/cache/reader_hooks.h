// Ways to interfere with the thread that reads the kernel's events.
#pragma once

#include <atomic>

#include "rdma/registration_cache/unmap_monitor.h"

namespace rdmapool::testing {

// Runs on the reader, at the points where it races with other threads.
class ReaderHook {
 public:
  virtual ~ReaderHook() = default;
  virtual void before_read() = 0;
  // Returning false drops the events that were read.
  virtual bool before_record() = 0;
};

// Waits until the reader has left the previous hook.
void set_reader_hook(ReaderHook* hook);

// Stops the reader at one point until resume().
class PausedReader final : ReaderHook {
 public:
  enum class Point { kBeforeRead, kBeforeRecord };

  explicit PausedReader(Point point)
      : point_(point), monitor_(std::move(*cache::UnmapMonitor::join())) {
    set_reader_hook(this);
  }
  ~PausedReader() override {
    resume();
    set_reader_hook(nullptr);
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
class DeafReader final : ReaderHook {
 public:
  DeafReader() : monitor_(std::move(*cache::UnmapMonitor::join())) { set_reader_hook(this); }
  ~DeafReader() override { set_reader_hook(nullptr); }

 private:
  void before_read() override {}
  bool before_record() override { return false; }

  cache::UnmapMonitor::Share monitor_;
};

}  // namespace rdmapool::testing
