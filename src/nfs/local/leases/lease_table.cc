#include "nfs/local/leases/lease_table.h"

#include <sys/resource.h>

#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/worker_thread.h"

namespace nfs::local {
namespace {

// Time enough for a client that answers to give a delegation back.
constexpr auto kLongestWaitForHolders = std::chrono::milliseconds(500);

size_t share_of_descriptors_for_leases() {
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  return descriptors.rlim_cur / 16;
}

}  // namespace

class LeaseTable::Lease final : public fs::ReadLease {
 public:
  Lease(LeaseTable& table, LeasedFile& file, Callbacks::iterator holder)
      : table_(table), file_(file), holder_(holder) {}
  Lease(const Lease&) = delete;
  ~Lease() override { table_.release(file_, holder_); }

 private:
  LeaseTable& table_;
  LeasedFile& file_;
  Callbacks::iterator holder_;
};

LeaseTable::LeaseTable(state::ChangePoint& changes)
    : changes_(changes), max_leases_(share_of_descriptors_for_leases()) {}

fs::Result<void> LeaseTable::check(const CachedFile& file) {
  // The others' files can change beneath them: through a daemon, another machine or a layer.
  const FileSystemQuirks& quirks = file.volume().quirks();
  if (!quirks.quick_status || quirks.overlay) return fs::Failure::kNotSupported;
  const bool is_wanted = file.data().writer() >= 0 || slot_of(file.inode()).bars != 0 ||
                         changes_.is_changing(file.inode());
  if (is_wanted || leases_ > max_leases_) return fs::Failure::kTryLater;
  return {};
}

fs::Result<std::unique_ptr<fs::ReadLease>> LeaseTable::grant(const CachedFileRef& file,
                                                             std::function<void()> on_break) {
  const std::lock_guard lock(mutex_);
  // A change shows itself and then looks for leases, and this does the reverse. So at least one of
  // the two sees the other.
  count_lease(file->inode());
  const auto allowed = check(*file);
  const auto leased = allowed ? find_or_watch(file) : fs::Result<LeasedFile*>(allowed.error());
  if (!leased) {
    discount_lease(file->inode());
    return leased.error();
  }
  Callbacks& holders = (*leased)->holders;
  holders.push_front(std::move(on_break));
  return std::unique_ptr<fs::ReadLease>(std::make_unique<Lease>(*this, **leased, holders.begin()));
}

void LeaseTable::count_lease(uint64_t inode) {
  if (leases_++ == 0) changes_.set_watcher(this);
  ++slot_of(inode).leases;
}

void LeaseTable::discount_lease(uint64_t inode) {
  --slot_of(inode).leases;
  if (--leases_ == 0) changes_.set_watcher(nullptr);
}

fs::Result<LeaseTable::LeasedFile*> LeaseTable::find_or_watch(const CachedFileRef& file) {
  if (const auto found = files_.find(file->key()); found != files_.end()) {
    LeasedFile& leased = found->second;
    if (leased.broken_at || LocalChangeMonitor::is_breaking(leased.watch)) {
      return fs::Failure::kTryLater;
    }
    return &leased;
  }
  if (!monitor_) {
    auto started = LocalChangeMonitor::start(*this);
    if (!started) return started.error();
    monitor_ = std::move(*started);
  }
  const auto watch = monitor_->watch(file->data().reader());
  if (!watch) return watch.error();
  LeasedFile& leased = files_.emplace(file->key(), LeasedFile{file, *watch}).first->second;
  by_descriptor_[watch->fd] = &leased;
  by_watch_number_[watch->number] = &leased;
  return &leased;
}

void LeaseTable::release(LeasedFile& file, Callbacks::iterator holder) {
  Callbacks ended;  // These two are released after the lock.
  CachedFileRef cached;
  const std::lock_guard lock(mutex_);
  const state::FileKey key = file.cached->key();
  ended.splice(ended.end(), file.holders, holder);
  if (file.holders.empty()) {
    monitor_->unwatch(file.watch);
    by_descriptor_.erase(file.watch.fd);
    by_watch_number_.erase(file.watch.number);
    cached = std::move(file.cached);
    files_.erase(key);
    file_released_.notify_all();
  }
  // Last, since a writer that sees no lease here must meet none in the kernel.
  discount_lease(key.inode);
}

void LeaseTable::start_break(LeasedFile& file, Callbacks& to_call) {
  if (file.broken_at) return;
  file.broken_at = io::Clock::now();
  for (auto& on_break : file.holders) to_call.push_back(std::exchange(on_break, nullptr));
}

// `choose` runs under the lock, and calls start_break(). Holders are told without it.
template <class Choose>
void LeaseTable::break_chosen(const Choose& choose) {
  Callbacks to_call;
  {
    const std::lock_guard lock(mutex_);
    choose(to_call);
  }
  for (const auto& on_break : to_call) on_break();
}

fs::Result<void> LeaseTable::before_change(const state::FileKey& file) {
  if (slot_of(file.inode).leases == 0) return {};
  std::optional<io::Clock::time_point> deadline;
  break_chosen([&](Callbacks& to_call) {
    const auto found = files_.find(file);
    if (found == files_.end()) return;
    start_break(found->second, to_call);
    deadline = *found->second.broken_at + kLongestWaitForHolders;
  });
  if (!deadline) return {};
  if (on_worker_thread())
    return io::Clock::now() < *deadline ? kWouldBlock : fs::Failure::kTryLater;

  // The caller's window or Bar keeps new leases away.
  std::unique_lock lock(mutex_);
  if (file_released_.wait_until(lock, *deadline, [&] { return !files_.contains(file); })) return {};
  return fs::Failure::kTryLater;
}

void LeaseTable::on_lease_signal(int fd) {
  break_chosen([&](Callbacks& to_call) {
    const auto found = by_descriptor_.find(fd);
    if (found != by_descriptor_.end() && LocalChangeMonitor::is_breaking(found->second->watch)) {
      start_break(*found->second, to_call);
    }
  });
}

// The lock is taken file by file, so that no worker waits for thousands of system calls.
void LeaseTable::on_lease_signals_lost() {
  std::vector<int> descriptors;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [fd, file] : by_descriptor_) descriptors.push_back(fd);
  }
  for (const int fd : descriptors) on_lease_signal(fd);
}

void LeaseTable::on_file_changed(int watch_number) {
  break_chosen([&](Callbacks& to_call) {
    const auto found = by_watch_number_.find(watch_number);
    if (found != by_watch_number_.end()) start_break(*found->second, to_call);
  });
}

void LeaseTable::on_file_changes_lost() {
  break_chosen([&](Callbacks& to_call) {
    for (auto& [key, file] : files_) start_break(file, to_call);
  });
}

}  // namespace nfs::local
