#include "nfs/local/turns/disk_scheduler.h"

#include <sched.h>
#include <unistd.h>

#include <cstring>

#include "io/background_thread.h"
#include "nfs/fs/scatter.h"

namespace nfs::local {
namespace {

size_t half_of_the_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(::getpid(), sizeof cores, &cores) != 0) return DiskBudget::kCalls;
  return std::max(CPU_COUNT(&cores) / 2, 1);
}

}  // namespace

DiskScheduler::DiskScheduler(Ticks ticks) : listings_per_client_(half_of_the_cores()) {
  if (ticks == Ticks::kFromCaller) return;
  ticker_ = io::start_background_thread("watchdog", [this] { keep_ticking(); });
}

DiskScheduler::~DiskScheduler() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (ticker_.joinable()) ticker_.join();
}

std::shared_ptr<ExportQueue> DiskScheduler::add_export(std::string name, dev_t device) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<FileSystemQueue> file_system = file_systems_[device].lock();
  if (!file_system) {
    file_system = std::make_shared<FileSystemQueue>(*this, device);
    file_systems_[device] = file_system;
  }
  return std::make_shared<ExportQueue>(std::move(name), std::move(file_system));
}

void DiskScheduler::set_budget(const DiskBudget& budget) {
  pool_bytes_ = budget.pool_bytes;
  client_bytes_ = budget.client_bytes;
  client_calls_ = std::min(budget.client_calls, DiskBudget::kMostClientCalls);
}

AtomicDiskLoad& DiskScheduler::load_of(const io::Host& client) {
  std::array<uint32_t, 4> words{};
  std::memcpy(words.data(), client.data(), client.size());
  uint32_t hash = 0;
  for (const uint32_t word : words) hash = fs::scatter(hash ^ ntohl(word));
  return client_loads_[hash % client_loads_.size()];
}

void DiskScheduler::add_running(const DiskLoad& load) {
  running_.add(load);
  if (ticking_) return;
  const std::lock_guard lock(mutex_);
  ticking_ = true;
  changed_.notify_one();
}

void DiskScheduler::tick() {
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(file_systems_, [](const auto& entry) { return entry.second.expired(); });
    for (const auto& entry : file_systems_) {
      if (auto queue = entry.second.lock()) being_ticked_.push_back(std::move(queue));
    }
  }
  for (const auto& queue : being_ticked_) queue->tick();
  being_ticked_.clear();
}

void DiskScheduler::keep_ticking() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || ticking_; });
    if (changed_.wait_for(lock, kTickInterval, [this] { return stopping_; })) return;
    lock.unlock();
    tick();
    lock.lock();
    // In this order, since add_running() does the opposite.
    ticking_ = false;
    if (running().calls > 0) ticking_ = true;
  }
}

}  // namespace nfs::local
