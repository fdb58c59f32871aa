// Syncing and closing files in the background.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "io/blocking_pool.h"

namespace nfs::local {

// Each file system has a queue and, while that is not empty, one thread. So one that does not
// answer keeps only its own files open. Thread-safe.
class Closers {
 public:
  ~Closers() { wait_until_idle(); }

  // Lets go of `owner` where blocking does no harm.
  void close(dev_t device, std::shared_ptr<void> owner);
  // Runs `sync` when there is nothing to close.
  void sync(dev_t device, std::function<void()> sync);
  // Closes on this thread what waits, so that nobody opens files faster than they are closed.
  void help(dev_t device);
  void wait_until_idle();

  size_t unclosed() const { return unclosed_; }
  size_t unclosed_on(dev_t device);

 private:
  static constexpr size_t kMaxThreads = 32;

  struct Queue final : io::Job {
    Queue(Closers& owner, dev_t its_device) : closers(owner), device(its_device) {}
    void run() override { closers.work_off(*this); }

    Closers& closers;
    const dev_t device;
    std::deque<std::shared_ptr<void>> to_close;
    std::deque<std::function<void()>> to_sync;
  };

  template <class Item>
  void add(dev_t device, std::deque<Item> Queue::* list, Item item);
  bool close_one(Queue& queue, std::unique_lock<std::mutex>& lock);
  void work_off(Queue& queue);

  std::mutex mutex_;
  std::condition_variable idle_;
  std::map<dev_t, Queue> queues_;
  std::atomic<size_t> unclosed_ = 0;
  io::BlockingPool threads_{kMaxThreads};
};

}  // namespace nfs::local
