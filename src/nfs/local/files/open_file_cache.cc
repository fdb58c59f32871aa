#include "nfs/local/files/open_file_cache.h"

#include "io/background_thread.h"
#include "nfs/fs/scatter.h"
#include "nfs/local/worker_thread.h"

namespace nfs::local {
namespace {

// A file is closed after one to two of these without use.
constexpr auto kSweepInterval = std::chrono::seconds(1);
// Files with unsynced writes that one insert() passes over or syncs.
constexpr int kMostUnsyncedVisits = 8;

// Closing frees a deleted file's blocks, and a directory's index of names.
bool closes_at_once(const CachedFile& file) {
  const FileSystemQuirks& quirks = file.volume().quirks();
  const bool has_data_open = file.data().reader() >= 0 || file.data().writer() >= 0;
  if (!quirks.in_memory && (has_data_open || !quirks.quick_status || quirks.overlay)) return false;
  const auto attributes = file.attributes();
  return attributes && attributes->links > 0 && attributes->type != fs::FileType::kDirectory;
}

}  // namespace

OpenFileCache::Slots::iterator OpenFileCache::Shard::place_of(const CachedFile& file) {
  const auto [first, last] = slots.equal_range(file.inode());
  const auto at =
      std::find_if(first, last, [&](const auto& slot) { return slot.second.file.get() == &file; });
  return at == last ? slots.end() : at;
}

void OpenFileCache::Shard::make_youngest(Slot& slot) {
  if (!slot.linked()) ++listed;
  by_age.push_back(slot);
}

void OpenFileCache::Shard::unlist(Slot& slot) {
  if (slot.linked()) --listed;
  slot.unlink();
}

OpenFileCache::Slots::node_type OpenFileCache::Shard::take(const CachedFile& file) {
  const auto at = place_of(file);
  if (at == slots.end()) return {};
  unlist(at->second);
  return slots.extract(at);
}

OpenFileCache::OpenFileCache(size_t capacity, WriteVerifierSource& verifier)
    : shard_capacity_(std::max<size_t>(capacity / std::tuple_size_v<decltype(shards_)>, 1)),
      verifier_(verifier) {
  sweeper_ = io::start_background_thread("sweeper", [this] { keep_sweeping(); });
}

OpenFileCache::~OpenFileCache() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  sweeper_.join();
  closers_.wait_until_idle();
  for (Shard& shard : shards_) {
    Slots closing;  // Released after the lock.
    const std::lock_guard lock(shard.mutex);
    for (auto& entry : shard.slots) shard.unlist(entry.second);
    closing.swap(shard.slots);
  }
  closers_.wait_until_idle();
}

OpenFileCache::Shard& OpenFileCache::shard_of(uint64_t inode) {
  return shards_[fs::scatter(inode) % shards_.size()];
}

CachedFileRef OpenFileCache::find(const fs::Handle& handle) {
  Shard& shard = shard_of(claimed_inode(handle));
  const std::lock_guard lock(shard.mutex);
  return find_in(shard, handle);
}

CachedFileRef OpenFileCache::find(const state::FileKey& key) {
  Shard& shard = shard_of(key.inode);
  const std::lock_guard lock(shard.mutex);
  for (auto [at, last] = shard.slots.equal_range(key.inode); at != last; ++at) {
    if (at->second.file->device() == key.device) return lend(shard, at->second);
  }
  return nullptr;
}

CachedFileRef OpenFileCache::find_in(Shard& shard, const fs::Handle& handle) {
  for (auto [at, last] = shard.slots.equal_range(claimed_inode(handle)); at != last; ++at) {
    if (at->second.file->handle() == handle) return lend(shard, at->second);
  }
  return nullptr;
}

CachedFileRef OpenFileCache::lend(Shard& shard, Slot& slot) {
  slot.used = true;
  if (slot.lease) {
    shard.make_youngest(slot);
    return slot.lease;
  }
  if (CachedFileRef held = slot.lent.lock()) return held;
  slot.lease = CachedFileRef(slot.file.get(), [this, file = slot.file](CachedFile*) mutable {
    take_back(*file);
    file.reset();  // A weak pointer keeps this function.
  });
  slot.lent = slot.lease;
  slot.sync_is_queued = false;  // That was for the last lease.
  shard.make_youngest(slot);
  return slot.lease;
}

void OpenFileCache::take_back(const CachedFile& file) {
  Shard& shard = shard_of(file.inode());
  {
    const std::lock_guard lock(shard.mutex);
    const auto at = shard.place_of(file);
    if (at == shard.slots.end()) return;
    if (at->second.lent.expired()) lend(shard, at->second);
  }
  note_occupied();
}

CachedFileRef OpenFileCache::insert(std::shared_ptr<Volume> volume, Located place,
                                    const Identified& identified) {
  if (CachedFileRef present = find(identified.entry.handle)) return present;
  Shard& shard = shard_of(identified.inode);
  const std::shared_ptr<CachedFile> file(
      new CachedFile(std::move(volume), std::move(place), identified, verifier_),
      [this](CachedFile* unused) { dispose(unused); });
  CachedFileRef lease;
  {
    const std::lock_guard lock(shard.mutex);
    if (CachedFileRef present = find_in(shard, file->handle())) return present;
    for (auto [at, last] = shard.slots.equal_range(identified.inode); at != last; ++at) {
      if (at->second.file->key() == file->key()) file->use_shares_of(*at->second.file);
    }
    Slot& slot =
        shard.slots.emplace(std::piecewise_construct, std::tuple(identified.inode), std::tuple())
            ->second;
    slot.file = file;
    lease = lend(shard, slot);
  }
  make_room(shard, identified.device);
  if (!on_worker_thread()) closers_.help(identified.device);
  note_occupied();
  return lease;
}

// Files that wait to be closed count too, since they still have their descriptors.
bool OpenFileCache::is_crowded(const Shard& shard, size_t newcomers) const {
  const size_t open = shard.slots.size() + closers_.unclosed() / shards_.size();
  return open + newcomers > shard_capacity_ &&
         shard.listed + newcomers > std::max<size_t>(shard_capacity_ / 8, 1);
}

bool OpenFileCache::has_room_at_once(uint64_t inode) {
  Shard& shard = shard_of(inode);
  const std::lock_guard lock(shard.mutex);
  if (!is_crowded(shard, 1)) return true;
  CachedFile& oldest = *shard.by_age.front().file;
  return closers_.unclosed_on(oldest.device()) < shard_capacity_ &&
         !oldest.syncs().has_unsynced_writes();
}

// A thread that may block waits only for the file system that its own call is for.
void OpenFileCache::make_room(Shard& shard, dev_t own_device) {
  for (int unsynced_visits = 0; unsynced_visits < kMostUnsyncedVisits;) {
    CachedFileRef lease;  // These two are released after the lock.
    Slots::node_type taken;
    std::unique_lock lock(shard.mutex);
    if (!is_crowded(shard, 0)) return;
    visits_.fetch_add(1, std::memory_order_relaxed);
    Slot& oldest = shard.by_age.front();
    const bool may_wait = !on_worker_thread() && oldest.file->device() == own_device;
    const bool hands_over = !may_wait && !on_worker_thread();  // A worker's dispose() does.
    if (oldest.lease.use_count() > 1) {
      shard.unlist(oldest);
      lease = std::move(oldest.lease);
      lock.unlock();
      if (hands_over) release_later(std::move(lease));
    } else if (!oldest.file->syncs().has_unsynced_writes()) {
      taken = shard.take(*oldest.file);
      lock.unlock();
      if (hands_over) close_later(std::move(taken));
    } else if (may_wait) {
      ++unsynced_visits;
      lease = oldest.lease;
      lock.unlock();
      lease->flush();
    } else {
      ++unsynced_visits;
      shard.make_youngest(oldest);
      if (std::exchange(oldest.sync_is_queued, true)) continue;
      const dev_t device = oldest.file->device();
      std::weak_ptr<CachedFile> file = oldest.lent;
      lock.unlock();
      sync_later(device, std::move(file));
    }
  }
}

void OpenFileCache::forget(const CachedFile& file) {
  Shard& shard = shard_of(file.inode());
  Slots::node_type taken;  // Released after the lock.
  const std::lock_guard lock(shard.mutex);
  taken = shard.take(file);
}

void OpenFileCache::forget_deleted(dev_t device, uint64_t inode) {
  Shard& shard = shard_of(inode);
  std::vector<Slots::node_type> taken;  // Released after the lock.
  const std::lock_guard lock(shard.mutex);
  for (auto [at, last] = shard.slots.equal_range(inode); at != last;) {
    const CachedFile& file = *(at++)->second.file;
    if (file.device() == device) taken.push_back(shard.take(file));
  }
}

void OpenFileCache::close_if_idle(dev_t device, uint64_t inode) {
  Shard& shard = shard_of(inode);
  std::vector<Slots::node_type> taken;
  {
    const std::lock_guard lock(shard.mutex);
    for (auto [at, last] = shard.slots.equal_range(inode); at != last;) {
      const Slot& slot = (at++)->second;
      const bool is_idle = slot.lease.use_count() == 1;
      if (is_idle && slot.file->device() == device) taken.push_back(shard.take(*slot.file));
    }
  }
  for (const Slots::node_type& node : taken) node.mapped().file->flush();
}

void OpenFileCache::close_later(Slots::node_type taken) {
  const dev_t device = taken.mapped().file->device();
  closers_.close(device, std::make_shared<Slots::node_type>(std::move(taken)));
}

// The file may have been forgotten meanwhile, and then this is the last of it.
void OpenFileCache::release_later(CachedFileRef lease) {
  const dev_t device = lease->device();
  closers_.close(device, std::move(lease));
}

// The queue does not hold the file, which a call may need to close sooner.
void OpenFileCache::sync_later(dev_t device, std::weak_ptr<CachedFile> file) {
  closers_.sync(device, [this, candidate = std::move(file)] {
    if (const CachedFileRef held = candidate.lock()) sync_idle(*held);
  });
}

// The next sweep closes it.
void OpenFileCache::sync_idle(CachedFile& file) {
  const auto attributes = file.attributes();
  if (attributes && attributes->links == 0) return forget(file);
  file.flush();
  Shard& shard = shard_of(file.inode());
  const std::lock_guard lock(shard.mutex);
  if (const auto at = shard.place_of(file); at != shard.slots.end()) {
    at->second.sync_is_queued = false;
  }
}

void OpenFileCache::dispose(CachedFile* file) {
  std::unique_ptr<CachedFile> owned(file);
  if (!on_worker_thread() || closes_at_once(*owned)) return;
  const dev_t device = owned->device();
  closers_.close(device, std::shared_ptr<CachedFile>(std::move(owned)));
}

void OpenFileCache::note_occupied() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(occupied_, true)) changed_.notify_one();
}

void OpenFileCache::keep_sweeping() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || occupied_; });
    if (changed_.wait_for(lock, kSweepInterval, [this] { return stopping_; })) return;
    occupied_ = false;
    lock.unlock();
    bool files_remain = false;
    for (Shard& shard : shards_) files_remain = sweep(shard) || files_remain;
    lock.lock();
    occupied_ = occupied_ || files_remain;
  }
}

// True if files remain for the next sweep. It touches no file system.
bool OpenFileCache::sweep(Shard& shard) {
  std::vector<CachedFileRef> held;
  std::vector<Slots::node_type> idle;
  std::unique_lock lock(shard.mutex);
  visits_.fetch_add(shard.listed, std::memory_order_relaxed);
  std::vector<std::pair<dev_t, std::weak_ptr<CachedFile>>> unsynced;
  for (auto at = shard.by_age.begin(); at != shard.by_age.end();) {
    Slot& slot = *at;
    ++at;
    const bool used = std::exchange(slot.used, false);
    if (!slot.file->data().has_idle_writer() && used) continue;
    if (slot.lease.use_count() > 1) {
      shard.unlist(slot);
      held.push_back(std::move(slot.lease));
    } else if (!slot.file->syncs().has_unsynced_writes()) {
      idle.push_back(shard.take(*slot.file));
    } else if (!std::exchange(slot.sync_is_queued, true)) {
      unsynced.emplace_back(slot.file->device(), slot.lent);
    }
  }
  const bool files_remain = shard.listed > 0;
  lock.unlock();
  for (Slots::node_type& taken : idle) close_later(std::move(taken));
  for (auto& [device, file] : unsynced) sync_later(device, std::move(file));
  for (CachedFileRef& lease : held) release_later(std::move(lease));
  return files_remain;
}

}  // namespace nfs::local
