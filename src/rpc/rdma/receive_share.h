// Which receive queue a connection uses, and how many buffers it brings to it.
#pragma once

#include <memory>
#include <vector>

#include "rpc/rdma/receive_queue.h"

namespace rpc::rdma {

// One loop's shared receive queues on one device. Each goes with the last of its connections.
// There are several so that one busy connection can use up the buffers of only a few others.
using SharedReceives = std::vector<std::weak_ptr<ReceiveQueue>>;

// Whether connections on this device share receive queues. A client whose Send finds one empty is
// told to try again, which iWARP cannot do.
bool shares_receives(const Settings& settings, const DeviceTraits& device);

// A connection's part in a receive queue. A queue of its own gets a full set at once. A shared one
// starts small, and the connection brings a full set when it turns out to be busy. Either is
// frugal once half of the queues' budget is spent.
//
// Threads: one loop.
// Ownership: `settings` and `memory` must outlive it; `shared` is used only by the constructor.
class ReceiveShare {
 public:
  ReceiveShare(Link& link, const Settings& settings, Memory& memory, SharedReceives& shared);
  ReceiveShare(const ReceiveShare&) = delete;
  ~ReceiveShare();

  ReceiveQueue& operator*() const { return *queue_; }
  ReceiveQueue* operator->() const { return queue_.get(); }

  // Gives the queue enough to accept the connection with.
  io::Task<io::Result<void>> provide(Cancellation& cancellation);

  bool can_grow() const {
    // A set that was given back while memory was scarce can be had again.
    return (!has_claim_ || queue_->lacks_a_set()) && !is_growing_ &&
           queue_->shared_target() != nullptr && can_spare_a_set();
  }
  io::Task<> grow(Cancellation& cancellation);

 private:
  bool can_spare_a_set() const {
    return memory_.can_spare_for_queue(settings_.receive_set_bytes());
  }
  std::shared_ptr<ReceiveQueue> join(Link& link, SharedReceives& shared);
  io::Task<io::Result<void>> add_set(size_t bytes, Cancellation& cancellation);

  const Settings& settings_;
  Memory& memory_;
  bool is_among_first_ = false;
  bool has_claim_ = false;
  bool is_growing_ = false;
  std::shared_ptr<ReceiveQueue> queue_;
};

}  // namespace rpc::rdma
