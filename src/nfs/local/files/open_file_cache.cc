#include "nfs/local/files/open_file_cache.h"

#include <csignal>

#include "nfs/fs/scatter.h"
#include "nfs/local/worker_thread.h"

namespace nfs::local {
namespace {

// A file is closed after one to two of these without use.
constexpr auto kSweepInterval = std::chrono::seconds(1);

// Closing frees a deleted file's blocks, and a directory's index of names.
bool closes_at_once(const CachedFile& file) {
  const FileSystemQuirks& quirks = file.volume().quirks();
  const bool has_data_open = file.data().reader() >= 0 || file.data().writer() >= 0;
  if (!quirks.in_memory && (has_data_open || !quirks.quick_status || quirks.overlay)) return false;
  const auto attributes = file.attributes();
  return attributes && attributes->links > 0 && attributes->type != fs::FileType::kDirectory;
}

}  // namespace

OpenFileCache::Slot* OpenFileCache::Shard::find(const fs::Handle& handle) {
  const auto [first, last] = slots.equal_range(claimed_inode(handle));
  for (auto at = first; at != last; ++at) {
    Slot& slot = at->second;
    if (slot.file->handle() != handle) continue;
    slot.used = true;
    by_age.push_back(slot);
    return &slot;
  }
  return nullptr;
}

CachedFileRef OpenFileCache::Shard::take(const CachedFile& file) {
  const auto [first, last] = slots.equal_range(file.inode());
  const auto at =
      std::find_if(first, last, [&](const auto& slot) { return slot.second.file.get() == &file; });
  if (at == last) return nullptr;
  CachedFileRef taken = std::move(at->second.file);
  slots.erase(at);
  return taken;
}

OpenFileCache::OpenFileCache(size_t capacity, WriteVerifierSource& verifier)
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

OpenFileCache::~OpenFileCache() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  sweeper_.join();
  for (Shard& shard : shards_) shard.slots.clear();
}

OpenFileCache::Shard& OpenFileCache::shard_of(uint64_t inode) {
  return shards_[fs::scatter(inode) % shards_.size()];
}

CachedFileRef OpenFileCache::find(const fs::Handle& handle) {
  Shard& shard = shard_of(claimed_inode(handle));
  const std::lock_guard lock(shard.mutex);
  const Slot* slot = shard.find(handle);
  return slot != nullptr ? slot->file : nullptr;
}

CachedFileRef OpenFileCache::insert(std::shared_ptr<Volume> volume, Located place,
                                    const Identified& identified) {
  if (CachedFileRef present = find(identified.entry.handle)) return present;
  Shard& shard = shard_of(identified.inode);
  CachedFileRef file(new CachedFile(std::move(volume), std::move(place), identified, verifier_),
                     [this](CachedFile* unused) { dispose(unused); });
  {
    const std::lock_guard lock(shard.mutex);
    if (const Slot* present = shard.find(file->handle())) return present->file;
    for (auto [at, last] = shard.slots.equal_range(identified.inode); at != last; ++at) {
      if (at->second.file->key() == file->key()) file->use_shares_of(*at->second.file);
    }
    Slot& slot =
        shard.slots.emplace(std::piecewise_construct, std::tuple(identified.inode), std::tuple())
            ->second;
    slot.file = file;
    shard.by_age.push_back(slot);
  }
  make_room(shard);
  if (!on_worker_thread()) close_retired();

  const std::lock_guard lock(mutex_);
  if (!std::exchange(occupied_, true)) changed_.notify_one();
  return file;
}

bool OpenFileCache::has_room_at_once(uint64_t inode) {
  Shard& shard = shard_of(inode);
  const std::scoped_lock lock(shard.mutex, mutex_);
  if (shard.slots.size() < shard_capacity_) return true;
  return retired_.size() < shard_capacity_ &&
         !shard.by_age.front().file->syncs().has_unsynced_writes();
}

void OpenFileCache::make_room(Shard& shard) {
  while (true) {
    CachedFileRef oldest;  // Released after the lock.
    std::unique_lock lock(shard.mutex);
    if (shard.slots.size() <= shard_capacity_) return;
    for (const Slot& slot : shard.by_age) {
      if (slot.file.use_count() > 1) continue;
      if (on_worker_thread() && slot.file->syncs().has_unsynced_writes()) continue;
      oldest = slot.file;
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

void OpenFileCache::forget(const CachedFile& file) {
  Shard& shard = shard_of(file.inode());
  CachedFileRef taken;  // Released after the lock.
  const std::lock_guard lock(shard.mutex);
  taken = shard.take(file);
}

void OpenFileCache::forget_deleted(dev_t device, uint64_t inode) {
  Shard& shard = shard_of(inode);
  std::vector<CachedFileRef> taken;  // Released after the lock.
  const std::lock_guard lock(shard.mutex);
  const auto [first, last] = shard.slots.equal_range(inode);
  for (auto at = first; at != last; ++at) {
    const CachedFileRef& file = at->second.file;
    if (file->device() == device) taken.push_back(file);
  }
  for (const CachedFileRef& file : taken) shard.take(*file);
}

void OpenFileCache::dispose(CachedFile* file) {
  std::unique_ptr<CachedFile> owned(file);
  if (!on_worker_thread() || closes_at_once(*owned)) return;
  const std::lock_guard lock(mutex_);
  retired_.push_back(std::move(owned));
  changed_.notify_one();
}

void OpenFileCache::close_retired() {
  std::vector<std::unique_ptr<CachedFile>> closing;  // Closed after the lock.
  const std::lock_guard lock(mutex_);
  closing.swap(retired_);
}

void OpenFileCache::keep_sweeping() {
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
bool OpenFileCache::sweep() {
  const auto deadline = io::Clock::now() + kSweepInterval;
  bool files_remain = false;
  std::vector<std::weak_ptr<CachedFile>> unsynced;
  for (Shard& shard : shards_) {
    std::vector<CachedFileRef> idle;  // Released after the lock.
    const std::lock_guard lock(shard.mutex);
    for (Slot& slot : shard.by_age) {
      const bool used = std::exchange(slot.used, false);
      const bool wanted = !slot.file->data().has_idle_writer() && used;
      if (wanted || slot.file.use_count() > 1) continue;
      if (slot.file->syncs().has_unsynced_writes()) {
        unsynced.push_back(slot.file);
      } else {
        idle.push_back(slot.file);
      }
    }
    for (const CachedFileRef& file : idle) shard.take(*file);
    files_remain = files_remain || !shard.slots.empty();
  }
  // The next sweep closes these. A slow disk must not hold it up for long.
  for (const std::weak_ptr<CachedFile>& candidate : unsynced) {
    const CachedFileRef file = candidate.lock();
    if (!file) continue;
    if (const auto attributes = file->attributes(); attributes && attributes->links == 0) {
      forget(*file);
    } else {
      file->flush();
    }
    if (io::Clock::now() > deadline) break;
  }
  return files_remain;
}

}  // namespace nfs::local
