// Log lines on their way to a reader that may stop reading.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "io/time.h"

namespace io {

// A thread of its own writes the lines in order, and sleeps while there are none. Lines that find
// the queue full are counted, and a notice takes their place.
//
// Threads: any.
// Ownership: shared with that thread, which may be stuck in a write when the process exits.
class LogQueue {
 public:
  static constexpr size_t kDefaultCapacityBytes = 1 << 20;

  // An error has a little more room, so that the last words of a process are kept.
  enum class Urgent : bool { kNo, kYes };
  // Gives the whole line that tells of so many dropped ones.
  using DescribeGap = std::function<std::string(uint64_t lines)>;

  // Null if no thread can be started. `fd` must stay open until the lines are written.
  static std::shared_ptr<LogQueue> start(int fd, DescribeGap describe_gap,
                                         size_t capacity_bytes = kDefaultCapacityBytes);

  // Never waits for the reader.
  void push(std::string line, Urgent urgent);
  // Waits until all is written. False if the reader took no line for `patience`. It takes no lock,
  // so a signal handler may call it.
  bool flush(Duration patience) const;
  // The thread ends once it has written what is queued.
  void close();

 private:
  LogQueue(int fd, DescribeGap describe_gap, size_t capacity_bytes)
      : fd_(fd), describe_gap_(std::move(describe_gap)), capacity_bytes_(capacity_bytes) {}

  void write_lines();
  // These two need the mutex.
  void append(std::string line);
  void append_gap();

  const int fd_;
  const DescribeGap describe_gap_;
  const size_t capacity_bytes_;
  std::atomic<uint64_t> queued_lines_ = 0;
  std::atomic<uint64_t> written_lines_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> lines_;  // The first stays while it is being written.
  size_t bytes_ = 0;
  uint64_t dropped_lines_ = 0;  // Since the last line that was queued.
  bool closed_ = false;
};

}  // namespace io
