// What the file systems' queues have in common: the budget, the threads, and the clock.
#pragma once

#include <condition_variable>
#include <thread>

#include "io/blocking_pool.h"
#include "nfs/local/turns/disk_queue.h"

namespace nfs::local {

// Time is counted in ticks, so a server that was suspended does not blame its disks. A thread
// gives them while any call has a turn, and sleeps without a timer otherwise.
//
// Thread-safe. It must outlive its queues.
class DiskScheduler {
 public:
  static constexpr auto kTickInterval = std::chrono::milliseconds(250);
  // Beyond the budget, for the one call that each file system may always run.
  static constexpr size_t kMaxThreads = DiskBudget::kCalls + 24;

  enum class Ticks : bool { kFromCaller, kFromThread };

  explicit DiskScheduler(Ticks ticks = Ticks::kFromThread);
  ~DiskScheduler();

  std::shared_ptr<ExportQueue> add_export(std::string name, dev_t device);
  // Only for calls that have a turn.
  io::BlockingPool& threads() { return threads_; }
  void tick();

  void set_budget(const DiskBudget& budget);
  DiskBudget budget() const { return {pool_bytes_, client_bytes_, client_calls_}; }
  size_t listings_per_client() const { return listings_per_client_; }
  DiskLoad running() const { return running_.get(); }
  uint64_t refusals() const { return refusals_; }

  // The rest is for the queues.

  void add_running(const DiskLoad& load);
  void subtract_running(const DiskLoad& load) { running_.subtract(load); }
  // Now and then two addresses have the same one, and so smaller shares.
  AtomicDiskLoad& load_of(const io::Host& client);
  void count_refusal() { ++refusals_; }

 private:
  void keep_ticking();

  const size_t listings_per_client_;
  std::atomic<size_t> pool_bytes_ = DiskBudget().pool_bytes;
  std::atomic<size_t> client_bytes_ = DiskBudget().client_bytes;
  std::atomic<size_t> client_calls_ = DiskBudget().client_calls;
  // Only tick() uses it. It keeps its storage, so that a warm server allocates nothing.
  std::vector<std::shared_ptr<FileSystemQueue>> being_ticked_;
  AtomicDiskLoad running_;
  std::array<AtomicDiskLoad, 4096> client_loads_;
  std::atomic<uint64_t> refusals_ = 0;
  io::BlockingPool threads_{kMaxThreads};

  std::mutex mutex_;  // Taken after a queue's.
  std::map<dev_t, std::weak_ptr<FileSystemQueue>> file_systems_;
  std::condition_variable changed_;
  std::atomic<bool> ticking_ = false;
  bool stopping_ = false;
  std::thread ticker_;
};

}  // namespace nfs::local
