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
  // What waits, the batch that is being written, and the sums of each. Vectors and texts may take
  // twice what they hold.
  size_t most_heap_bytes() const { return 2 * (2 * (bytes + bytes / 2)); }

  // Of the events that wait. The sums of repeats take half as much again.
  size_t bytes = 8 << 20;
  io::Duration window = std::chrono::seconds(10);
  // Of one host in one window. Further ones lose their names and users, and so are repeats of each
  // other.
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
  // Once half is taken, a host that has an eighth gets no more.
  class Room {
   public:
    explicit Room(size_t bytes) : bytes_(bytes) {}

    bool has(const io::Host& host, size_t bytes) const;
    bool has_for_any_host(size_t bytes) const { return taken_ + bytes <= bytes_; }
    void take(const io::Host& host, size_t bytes);
    void clear() { *this = Room(bytes_); }

   private:
    size_t bytes_;
    size_t taken_ = 0;
    std::map<io::Host, size_t> taken_by_host_;
  };

  // These need the mutex.
  bool add_to_sum(const std::string& kind, const Event& event);
  void begin_sum(std::string kind, const Event& event);
  void admit(Event event);
  void end_window();

  const QueueLimits limits_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_flushed_ = false;

  Batch waiting_;
  Room waiting_room_{limits_.bytes};

  std::unordered_map<std::string, Event> repeats_;
  Room repeat_room_{limits_.bytes / 2};
  std::map<io::Host, size_t> distinct_failures_;
  io::Clock::time_point window_end_;
};

}  // namespace rpc::audit
