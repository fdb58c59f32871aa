#include "rpc/rdma/completion_share.h"

#include <rdmapool/settings.h>

#include <map>

namespace rpc::rdma {

struct ClaimedCompletionQueue {
  ClaimedCompletionQueue(std::unique_ptr<CompletionSource> source, uint32_t size,
                         io::Duration busy_poll)
      : poller(std::move(source), size, busy_poll), entries(size), free_entries(size) {}

  CompletionPoller poller;
  const uint32_t entries;
  uint32_t free_entries;
  uint32_t connections = 0;
  std::map<const ReceiveTarget*, uint32_t> sharers_of_receives;
};

io::Result<CompletionSource*> CompletionShare::join(Link& link, const Settings& settings,
                                                    QueueDepths depths,
                                                    const ReceiveTarget* shared_receives,
                                                    SharedCompletions& all) {
  const DeviceTraits& device = link.request().device;
  depths_ = depths;
  shared_receives_ = shared_receives;
  is_shared_ = device.shares_completions;
  std::erase_if(all, [](const auto& queue) { return queue.expired(); });
  if (is_shared_) queue_ = find_room(all);
  if (!queue_) {
    const uint32_t entries =
        is_shared_ ? size_of_next_queue(settings, device, all) : depths.sends + depths.receives;
    auto source = link.make_completion_queue(entries);
    if (!source) return source.error();
    queue_ =
        std::make_shared<ClaimedCompletionQueue>(std::move(*source), entries, settings.busy_poll);
    if (is_shared_) all.push_back(queue_);
  }
  queue_->free_entries -= entries_needed_in(*queue_);
  ++queue_->connections;
  if (shared_receives_ != nullptr) ++queue_->sharers_of_receives[shared_receives_];
  return &queue_->poller.source();
}

uint32_t CompletionShare::entries_needed_in(const ClaimedCompletionQueue& queue) const {
  const bool has_receives = queue.sharers_of_receives.contains(shared_receives_);
  return depths_.sends + (has_receives ? 0 : depths_.receives);
}

// The queue in which it needs the least; of those, the oldest, so that the newer ones empty.
std::shared_ptr<ClaimedCompletionQueue> CompletionShare::find_room(
    const SharedCompletions& all) const {
  std::shared_ptr<ClaimedCompletionQueue> best;
  for (const auto& known : all) {
    auto queue = known.lock();
    const uint32_t needed = entries_needed_in(*queue);
    if (queue->poller.has_failed() || needed > queue->free_entries) continue;
    if (!best || needed < entries_needed_in(*best)) best = std::move(queue);
  }
  return best;
}

// As large as the connections so far have paid for, by Settings::device_queue_bytes(). Cards add an
// entry and round up to a power of two.
uint32_t CompletionShare::size_of_next_queue(const Settings& settings, const DeviceTraits& device,
                                             const SharedCompletions& all) const {
  constexpr size_t kMostEntries = 1 << 16;
  size_t paid_for = 0;
  size_t made = 0;
  for (const auto& known : all) {
    const auto queue = known.lock();
    paid_for += size_t{queue->connections} * settings.completions_of_connection();
    made += queue->entries + 1;
  }
  const size_t first = settings.first_completions(rdmapool::memory_limits().lockable_bytes);
  const size_t unspent = std::bit_floor(paid_for - std::min(paid_for, made));
  const size_t entries = std::max(first, std::min(unspent, kMostEntries)) - 1;
  return static_cast<uint32_t>(std::min<size_t>(entries, device.max_completions));
}

void CompletionShare::attach(uint32_t queue_pair) {
  queue_pair_ = queue_pair;
  queue_->poller.add(queue_pair, *this);
}

void CompletionShare::deliver() {
  is_delivering_ = true;
  for (const ibv_wc& completion : std::exchange(held_, {})) events_.on_completion(completion);
}

void CompletionShare::on_completion(const ibv_wc& completion) {
  if (is_delivering_) return events_.on_completion(completion);
  held_.push_back(completion);
}

void CompletionShare::drain() {
  if (!is_shared_) queue_->poller.add(*queue_pair_, *this);
  queue_->poller.drain();
  pause();
}

void CompletionShare::pause() {
  if (!is_shared_ && queue_pair_) queue_->poller.remove(*queue_pair_, *this);
}

void CompletionShare::leave() {
  if (!queue_) return;
  if (queue_pair_) {
    // What the queue pair has left behind takes entries, and may name buffers of a shared queue.
    if (is_shared_) queue_->poller.drain();
    queue_->poller.remove(*queue_pair_, *this);
  }
  if (shared_receives_ != nullptr && --queue_->sharers_of_receives[shared_receives_] == 0) {
    queue_->sharers_of_receives.erase(shared_receives_);
  }
  queue_->free_entries += entries_needed_in(*queue_);
  --queue_->connections;
  queue_.reset();
}

}  // namespace rpc::rdma
