#include "nfs/local/files/open_file_cache.h"

#include <csignal>

namespace nfs::local {
namespace {

// A file is closed after one to two of these without use.
constexpr auto kSweepInterval = std::chrono::seconds(1);

thread_local bool thread_must_not_block = false;

// Closing frees a deleted file's blocks, and a directory's index of names.
bool closes_at_once(const Node& node) {
  const Traits& traits = node.volume().traits();
  const bool has_data_open = node.data_fd(Use::kRead) >= 0 || node.data_fd(Use::kWrite) >= 0;
  if (!traits.in_memory && (has_data_open || !traits.quick_status || traits.overlay)) return false;
  const auto attributes = node.attributes();
  return attributes && attributes->links > 0 && attributes->type != fs::FileType::kDirectory;
}

}  // namespace

NodeCache::Slot* NodeCache::Shard::find(const fs::Handle& handle) {
  const auto [first, last] = slots.equal_range(claimed_inode(handle));
  for (auto at = first; at != last; ++at) {
    Slot& slot = at->second;
    if (slot.node->handle() != handle) continue;
    slot.used = true;
    by_age.push_back(slot);
    return &slot;
  }
  return nullptr;
}

NodeRef NodeCache::Shard::take(const Node& node) {
  const auto [first, last] = slots.equal_range(node.inode());
  const auto at =
      std::find_if(first, last, [&](const auto& slot) { return slot.second.node.get() == &node; });
  if (at == last) return nullptr;
  NodeRef taken = std::move(at->second.node);
  slots.erase(at);
  return taken;
}

NodeCache::NodeCache(size_t capacity, Verifier& verifier)
    : shard_capacity_(std::max<size_t>(capacity / std::tuple_size_v<decltype(shards_)>, 1)),
      verifier_(verifier) {
  // The thread inherits this mask, so that it never takes a signal meant for the process.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  sweeper_ = std::thread([this] { keep_sweeping(); });
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

NodeCache::~NodeCache() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  sweeper_.join();
  for (Shard& shard : shards_) shard.slots.clear();
}

void NodeCache::keep_this_thread_unblocked() { thread_must_not_block = true; }

NodeCache::Shard& NodeCache::shard_of(uint64_t inode) {
  return shards_[scatter(inode) % shards_.size()];
}

NodeRef NodeCache::find(const fs::Handle& handle) {
  Shard& shard = shard_of(claimed_inode(handle));
  const std::lock_guard lock(shard.mutex);
  const Slot* slot = shard.find(handle);
  return slot != nullptr ? slot->node : nullptr;
}

NodeRef NodeCache::insert(std::shared_ptr<Volume> volume, Located place, const Identified& file) {
  if (NodeRef present = find(file.entry.handle)) return present;
  Shard& shard = shard_of(file.inode);
  NodeRef node(new Node(std::move(volume), std::move(place), file, verifier_),
               [this](Node* unused) { dispose(unused); });
  {
    const std::lock_guard lock(shard.mutex);
    if (const Slot* present = shard.find(node->handle())) return present->node;
    Slot& slot =
        shard.slots.emplace(std::piecewise_construct, std::tuple(file.inode), std::tuple())->second;
    slot.node = node;
    shard.by_age.push_back(slot);
  }
  make_room(shard);
  if (!thread_must_not_block) close_retired();

  const std::lock_guard lock(mutex_);
  if (!std::exchange(occupied_, true)) changed_.notify_one();
  return node;
}

bool NodeCache::has_room_at_once(uint64_t inode) {
  Shard& shard = shard_of(inode);
  const std::scoped_lock lock(shard.mutex, mutex_);
  if (shard.slots.size() < shard_capacity_) return true;
  return retired_.size() < shard_capacity_ &&
         !shard.by_age.front().node->syncs().has_unsynced_writes();
}

void NodeCache::make_room(Shard& shard) {
  while (true) {
    NodeRef oldest;  // Released after the lock.
    std::unique_lock lock(shard.mutex);
    if (shard.slots.size() <= shard_capacity_) return;
    for (const Slot& slot : shard.by_age) {
      if (slot.node.use_count() > 1) continue;
      if (thread_must_not_block && slot.node->syncs().has_unsynced_writes()) continue;
      oldest = slot.node;
      break;
    }
    if (!oldest) return;
    if (oldest->syncs().has_unsynced_writes()) {
      lock.unlock();
      oldest->flush();
    } else {
      shard.take(*oldest);
    }
  }
}

void NodeCache::forget(const Node& node) {
  Shard& shard = shard_of(node.inode());
  NodeRef taken;  // Released after the lock.
  const std::lock_guard lock(shard.mutex);
  taken = shard.take(node);
}

void NodeCache::forget_deleted(dev_t device, uint64_t inode) {
  Shard& shard = shard_of(inode);
  std::vector<NodeRef> taken;  // Released after the lock.
  const std::lock_guard lock(shard.mutex);
  const auto [first, last] = shard.slots.equal_range(inode);
  for (auto at = first; at != last; ++at) {
    const NodeRef& node = at->second.node;
    if (node->device() == device) taken.push_back(node);
  }
  for (const NodeRef& node : taken) shard.take(*node);
}

void NodeCache::dispose(Node* node) {
  std::unique_ptr<Node> owned(node);
  if (!thread_must_not_block || closes_at_once(*owned)) return;
  const std::lock_guard lock(mutex_);
  retired_.push_back(std::move(owned));
  changed_.notify_one();
}

void NodeCache::close_retired() {
  std::vector<std::unique_ptr<Node>> closing;  // Closed after the lock.
  const std::lock_guard lock(mutex_);
  closing.swap(retired_);
}

void NodeCache::keep_sweeping() {
  pthread_setname_np(pthread_self(), "closer");
  const auto has_work = [this] { return stopping_ || !retired_.empty(); };
  auto next_sweep = io::Clock::now() + kSweepInterval;
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (!occupied_) {
      changed_.wait(lock, [&] { return has_work() || occupied_; });
      next_sweep = io::Clock::now() + kSweepInterval;
    }
    changed_.wait_until(lock, next_sweep, has_work);
    const bool due = io::Clock::now() >= next_sweep;
    if (due) occupied_ = false;
    lock.unlock();
    close_retired();
    if (due) next_sweep = io::Clock::now() + kSweepInterval;
    const bool files_remain = due && sweep();
    lock.lock();
    occupied_ = occupied_ || files_remain;
  }
}

// True if files remain.
bool NodeCache::sweep() {
  const auto deadline = io::Clock::now() + kSweepInterval;
  bool files_remain = false;
  std::vector<std::weak_ptr<Node>> unsynced;
  for (Shard& shard : shards_) {
    std::vector<NodeRef> idle;  // Released after the lock.
    const std::lock_guard lock(shard.mutex);
    for (Slot& slot : shard.by_age) {
      const bool used = std::exchange(slot.used, false);
      const bool wanted = !slot.node->has_idle_writer() && used;
      if (wanted || slot.node.use_count() > 1) continue;
      if (slot.node->syncs().has_unsynced_writes()) {
        unsynced.push_back(slot.node);
      } else {
        idle.push_back(slot.node);
      }
    }
    for (const NodeRef& node : idle) shard.take(*node);
    files_remain = files_remain || !shard.slots.empty();
  }
  // The next sweep closes these. A slow disk must not hold it up for long.
  for (const std::weak_ptr<Node>& candidate : unsynced) {
    const NodeRef node = candidate.lock();
    if (!node) continue;
    if (const auto attributes = node->attributes(); attributes && attributes->links == 0) {
      forget(*node);
    } else {
      node->flush();
    }
    if (io::Clock::now() > deadline) break;
  }
  return files_remain;
}

}  // namespace nfs::local
