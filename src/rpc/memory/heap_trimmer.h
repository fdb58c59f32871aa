// Gives freed heap memory back to the system, which malloc does not do for the middle of a heap.
#pragma once

#include <atomic>

#include "io/watchers.h"

namespace rpc {

// A trim walks every arena, so it waits until much has been freed, and then a little longer.
//
// Threads: make and destroy it on the loop that is to run it. note_freed() is for any thread.
class HeapTrimmer {
 public:
  ~HeapTrimmer() { loop_.retract(wake_); }

  void note_freed(size_t bytes) {
    const size_t before = freed_bytes_.fetch_add(bytes, std::memory_order_relaxed);
    if (before < kWorthwhileBytes && before + bytes >= kWorthwhileBytes) loop_.post(wake_);
  }

 private:
  static constexpr size_t kWorthwhileBytes = 4 << 20;
  static constexpr auto kDelay = std::chrono::seconds(1);

  void trim();

  io::Loop& loop_ = io::Loop::current();
  std::atomic<size_t> freed_bytes_ = 0;  // Since the last trim.
  io::Callback wake_{[this] { timer_.start(kDelay); }};
  io::Timer timer_{[this] { trim(); }};
};

}  // namespace rpc
