#include "nfs/local/files/closers.h"

#include "nfs/local/identity/identity.h"

namespace nfs::local {

template <class Item>
void Closers::add(dev_t device, std::deque<Item> Queue::* list, Item item) {
  std::unique_lock lock(mutex_);
  const auto [entry, is_new] = queues_.try_emplace(device, *this, device);
  Queue& queue = entry->second;
  (queue.*list).push_back(std::move(item));
  lock.unlock();
  if (!is_new) return;
  drop_kept_groups();  // A new thread would have them for good.
  threads_.submit(queue);
}

void Closers::close(dev_t device, std::shared_ptr<void> owner) {
  ++unclosed_;
  add(device, &Queue::to_close, std::move(owner));
}

void Closers::sync(dev_t device, std::function<void()> sync) {
  add(device, &Queue::to_sync, std::move(sync));
}

// The lock is let go meanwhile, so only the queue's own thread may use `queue` afterwards.
bool Closers::close_one(Queue& queue, std::unique_lock<std::mutex>& lock) {
  if (queue.to_close.empty()) return false;
  std::shared_ptr<void> owner = std::move(queue.to_close.front());
  queue.to_close.pop_front();
  lock.unlock();
  owner.reset();
  --unclosed_;
  lock.lock();
  return true;
}

void Closers::help(dev_t device) {
  if (unclosed_ == 0) return;
  std::unique_lock lock(mutex_);
  // More than a call adds, and few enough not to hold it up.
  constexpr int kMostCloses = 8;
  for (int closes = 0; closes < kMostCloses; ++closes) {
    const auto entry = queues_.find(device);
    if (entry == queues_.end() || !close_one(entry->second, lock)) return;
  }
}

void Closers::work_off(Queue& queue) {
  std::unique_lock lock(mutex_);
  while (true) {
    if (close_one(queue, lock)) continue;
    if (queue.to_sync.empty()) break;
    const std::function<void()> sync = std::move(queue.to_sync.front());
    queue.to_sync.pop_front();
    lock.unlock();
    sync();
    lock.lock();
  }
  const dev_t device = queue.device;
  queues_.erase(device);
  idle_.notify_all();
}

void Closers::wait_until_idle() {
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return queues_.empty(); });
}

size_t Closers::unclosed_on(dev_t device) {
  const std::lock_guard lock(mutex_);
  const auto entry = queues_.find(device);
  return entry == queues_.end() ? 0 : entry->second.to_close.size();
}

}  // namespace nfs::local
