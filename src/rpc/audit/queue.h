// Events on their way to the audit log's file.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <unordered_map>

#include "io/time.h"
#include "rpc/audit/event.h"

namespace rpc::audit {

struct QueueLimits {
  // Once half is taken, a host that has an eighth gets no more. Repeats take half as much again.
  size_t bytes = 8 << 20;
  io::Duration window = std::chrono::seconds(10);
  // In one window. Further ones lose their names and users, and so are repeats of each other.
  size_t distinct_failures = 1000;
};

// Threads: any, with one that calls take(). No other call waits for that one's work.
class Queue {
 public:
  struct Batch {
    std::vector<Event> events;
    uint64_t lost = 0;  // Calls whose events found no room.
  };

  explicit Queue(const QueueLimits& limits = {}) : limits_(limits) {}

  void add(Event event);
  // The first of its kind is added at once. Those that follow in the same window are summed, in one
  // event that has the time of the last.
  void add_repeating(Event event);

  // Waits until there is something, or for flush().
  Batch take();
  // Ends the window, and has take() return.
  void flush();

 private:
  // These need the mutex.
  void admit(Event event);
  void end_window();

  const QueueLimits limits_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_flushed_ = false;

  Batch waiting_;
  size_t waiting_bytes_ = 0;
  std::map<io::Host, size_t> bytes_by_host_;

  std::unordered_map<std::string, Event> repeats_;
  size_t repeat_bytes_ = 0;
  size_t distinct_failures_ = 0;
  io::Clock::time_point window_end_;
};

}  // namespace rpc::audit
