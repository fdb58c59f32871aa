// Which completion queue a connection uses, and how much of it.
#pragma once

#include <memory>
#include <vector>

#include "rpc/rdma/completion_poller.h"
#include "rpc/rdma/settings.h"

namespace rpc::rdma {

struct ClaimedCompletionQueue;

// One loop's completion queues on one device. Each goes with the last of its connections. A queue
// cannot be resized on every card, so when the first is full there is a second, and so on.
using SharedCompletions = std::vector<std::weak_ptr<ClaimedCompletionQueue>>;

// A connection's part in a completion queue. It claims an entry for every request that it can have
// posted, since a failure flushes them all, so the queue cannot overrun. A shared receive queue is
// claimed for once in each completion queue.
//
// Threads: one loop.
// Ownership: it must outlive its link's queue pair. `events` must outlive it.
class CompletionShare final : private CompletionPoller::Receiver {
 public:
  explicit CompletionShare(LinkEvents& events) : events_(events) {}
  CompletionShare(const CompletionShare&) = delete;
  ~CompletionShare() { leave(); }

  // `shared_receives` is null for a link with a receive queue of its own.
  io::Result<CompletionSource*> join(Link& link, const Settings& settings, QueueDepths depths,
                                     const ReceiveTarget* shared_receives, SharedCompletions& all);
  // As soon as the link is open. Its completions are held back until deliver().
  void attach(uint32_t queue_pair);
  void deliver();

  // Delivers every completion that is waiting.
  void drain();
  // From now on, only drain() polls a queue that is not shared. See DeviceTraits for why.
  void pause();
  // Once the link has been released. `events` hears of nothing after this.
  void leave();

 private:
  void on_completion(const ibv_wc& completion) override;
  void on_queue_failed(std::string_view reason) override { events_.on_broken(reason); }

  uint32_t entries_needed_in(const ClaimedCompletionQueue& queue) const;
  std::shared_ptr<ClaimedCompletionQueue> find_room(const SharedCompletions& all) const;
  uint32_t size_of_next_queue(const Settings& settings, const DeviceTraits& device,
                              const SharedCompletions& all) const;

  LinkEvents& events_;
  std::shared_ptr<ClaimedCompletionQueue> queue_;
  QueueDepths depths_;
  const ReceiveTarget* shared_receives_ = nullptr;
  std::optional<uint32_t> queue_pair_;
  std::vector<ibv_wc> held_;
  bool is_delivering_ = false;
  bool is_shared_ = false;
};

}  // namespace rpc::rdma
