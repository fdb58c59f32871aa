#include "io/log_queue.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

namespace io {
namespace {

constexpr int kFlushPollMilliseconds = 1;

size_t queued_size_of(const std::string& line) { return sizeof(std::string) + line.capacity(); }

// Gives up on the line if the reader is gone.
void write_whole_line(int fd, std::string_view line) {
  while (!line.empty()) {
    const ssize_t written = ::write(fd, line.data(), line.size());
    if (written > 0) {
      line.remove_prefix(static_cast<size_t>(written));
    } else if (written < 0 && errno == EAGAIN) {
      pollfd writable{.fd = fd, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (written == 0 || errno != EINTR) {
      return;
    }
  }
}

}  // namespace

std::shared_ptr<LogQueue> LogQueue::start(int fd, DescribeGap describe_gap, size_t capacity_bytes) {
  std::shared_ptr<LogQueue> queue(new LogQueue(fd, std::move(describe_gap), capacity_bytes));
  try {
    std::thread([queue] { queue->write_lines(); }).detach();
  } catch (const std::system_error&) {
    return nullptr;
  }
  return queue;
}

void LogQueue::push(std::string line, Urgent urgent) {
  const size_t room = urgent == Urgent::kYes ? capacity_bytes_ / 8 * 9 : capacity_bytes_;
  const std::lock_guard lock(mutex_);
  if (!lines_.empty() && bytes_ + queued_size_of(line) > room) {
    ++dropped_lines_;
    return;
  }
  append_gap();
  append(std::move(line));
  changed_.notify_one();
}

void LogQueue::append(std::string line) {
  bytes_ += queued_size_of(lines_.emplace_back(std::move(line)));
  ++queued_lines_;
}

void LogQueue::append_gap() {
  if (dropped_lines_ > 0) append(describe_gap_(std::exchange(dropped_lines_, 0)));
}

bool LogQueue::flush(Duration patience) const {
  uint64_t written = written_lines_;
  auto progressed_at = Clock::now();
  while (written != queued_lines_) {
    if (Clock::now() - progressed_at >= patience) return false;
    poll(nullptr, 0, kFlushPollMilliseconds);
    const uint64_t before = std::exchange(written, written_lines_.load());
    if (written != before) progressed_at = Clock::now();
  }
  return true;
}

void LogQueue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_one();
}

void LogQueue::write_lines() {
  // A handler that waits for this thread must not run on it.
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  pthread_setname_np(pthread_self(), "log");

  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return closed_ || !lines_.empty(); });
    if (lines_.empty()) return;
    const std::string& line = lines_.front();  // A deque that grows does not move it.
    lock.unlock();
    write_whole_line(fd_, line);
    lock.lock();
    bytes_ -= queued_size_of(line);
    lines_.pop_front();
    if (lines_.empty()) append_gap();
    ++written_lines_;
  }
}

}  // namespace io
