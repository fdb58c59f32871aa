// The process's one userfaultfd, its reader thread, and the watches of all who use them.
#pragma once

#include <pthread.h>
#include <rdmapool/result.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <semaphore>

#include "rdma/registration_cache/descriptor.h"
#include "rdma/registration_cache/interval_tree.h"
#include "rdma/registration_cache/linked_queue.h"
#include "rdma/registration_cache/recent_discards.h"
#include "rdma/registration_cache/userfault.h"

namespace rdmapool::cache {

struct Watch;

// Where one user's watches go when they fire. Only the monitor touches it.
struct Mailbox {
  LinkedQueue<Watch> fired;
  int event_fd = -1;  // If set, kept readable exactly while `fired` has items.
};

// Its owner provides the storage and the cookie. The rest is the monitor's.
struct Watch : IntervalNode<Watch>, QueueNode<Watch> {
  enum class State { kUnused, kArmed, kFired };

  uint64_t cookie = 0;
  State state = State::kUnused;
  Mailbox* mailbox = nullptr;
};

// A page can belong to one userfaultfd only, so all notifiers and caches share this object.
//
// A thread that unmaps watched pages sleeps until the reader has read the event, perhaps with the
// allocator's locks held. So neither the reader nor any holder of `mutex_` allocates or frees.
//
// Threads: any. A forked child must not touch the monitor that it inherited.
class UnmapMonitor {
 public:
  struct Leave {
    void operator()(UnmapMonitor* monitor) const noexcept;
  };
  // The monitor runs while there is a share of it. End all your watches before letting go.
  using Share = std::unique_ptr<UnmapMonitor, Leave>;

  static Result<Share> join();

  // EAGAIN: other threads are releasing memory, so that it is too early to tell what is there.
  Result<void> watch(Watch& watch, AddressRange range, Mailbox& mailbox) noexcept;
  // Ends a watch in any state.
  void unwatch(Watch& watch) noexcept;
  // Ends the watch that fired first, if any has.
  Watch* take_fired(Mailbox& mailbox) noexcept;

  // Rises before each read, and so before the call that caused the event returns. Once
  // take_fired() has found nothing, it will find nothing until this differs from its value before.
  uint64_t reads() const noexcept { return reads_.load(); }

  // Waits briefly until every unmapping that has taken effect is counted in reads().
  bool settle() const noexcept { return kernel_.quiet() || wait_until_quiet(); }

 private:
  struct Registry;

  static constexpr size_t kMaxUnswept = 1024;

  UnmapMonitor() = default;
  Result<void> start();
  void stop() noexcept;

  void run_reader() noexcept;
  void read_events() noexcept;
  void record(const KernelEvent& event) noexcept;

  bool wait_until_quiet() const noexcept;
  Result<void> check_backing(AddressRange pages, Userfault::PageSize page_size) const noexcept;
  Result<void> check_no_discard_runs(AddressRange pages) noexcept;
  void abandon(Watch& watch) noexcept;

  // These need `mutex_`.
  void detach(Watch& watch) noexcept;
  void retire(AddressRange pages) noexcept;
  void sweep() noexcept;
  bool withdraw_unwatched(AddressRange pages) noexcept;
  std::optional<AddressRange> withdraw_mapping_if_unwatched(uintptr_t page) noexcept;

  Userfault kernel_;
  Descriptor stop_fd_;
  std::atomic<bool> stopping_ = false;
  pthread_t reader_{};
  pid_t reader_id_ = 0;
  std::binary_semaphore reader_started_{0};
  std::atomic<uint64_t> reads_ = 0;

  std::mutex mutex_;
  IntervalTree<Watch> armed_;
  RecentDiscards discards_;
  std::array<AddressRange, kMaxUnswept> unswept_;  // Pages that may be enrolled for no watch.
  size_t unswept_count_ = 0;
};

}  // namespace rdmapool::cache
