// The buffers that calls arrive in.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "io/watchers.h"
#include "rpc/memory/memory.h"
#include "rpc/rdma/link.h"
#include "rpc/rdma/settings.h"

namespace rpc::rdma {

// For one link, or shared by several of a loop's links on one device. A message is normally lent
// to its call where it lies. Once half of a set's buffers are out, messages are copied and their
// buffers posted again at once, so slow calls cannot starve the queue.
//
// It has a first set of buffers for as long as it lasts, and a further set for each claim. A posted
// buffer cannot be taken back, so a set that is no longer wanted goes when each of its buffers has
// had one more message.
//
// Buffers that come back are posted together: before the next Send, or before the loop sleeps. A
// shared queue that has more than its connections' credits lets a few of them gather for longer.
//
// Threads: one loop.
// Ownership: it must outlive its links and its messages.
class ReceiveQueue {
 public:
  // A received message. It keeps its storage for copies from use to use.
  class Received {
   public:
    Received() = default;
    Received(const Received&) = delete;
    ~Received() { release(); }

    Bytes bytes() const { return bytes_; }
    bool is_copy() const { return lender_ == nullptr; }
    void release();

   private:
    friend class ReceiveQueue;

    Bytes bytes_;
    ReceiveQueue* lender_ = nullptr;
    uint64_t id_ = 0;
    std::vector<std::byte> copy_;
  };

  // With no `shared` target, it posts to the link given to attach().
  ReceiveQueue(std::unique_ptr<ReceiveTarget> shared, const Memory& memory, uint32_t buffer_bytes,
               rdmapool::DeviceId device);

  ReceiveTarget* shared_target() const { return shared_.get(); }
  // For a queue that is not shared, once it has its set. The link takes `depth` receives at most.
  void attach(ReceiveTarget& link, uint32_t depth);
  void detach();

  // False if the queue has room for no more sets.
  bool claim_set();
  void unclaim_set();
  bool lacks_a_set() const { return first_missing_set() <= claims_; }
  // Carves `memory` into buffers and posts them, if a set is still lacking.
  void add_set(QueueMemory memory);

  // Buffers that are posted or lent.
  uint32_t depth() const { return depth_; }
  bool has_refused_receives() const { return !unposted_.empty(); }

  // For a completed receive: one or the other.
  void take(uint64_t id, uint32_t bytes, Received& into);
  void repost(uint64_t id);
  // Before a Send, which may let the client use the buffers that have come back.
  void post_due() {
    if (post_job_.linked()) post_waiting();
  }

 private:
  struct Set {
    std::optional<QueueMemory> memory;
    uint32_t count = 0;
    uint32_t lent = 0;
    std::vector<uint64_t> set_aside;
  };

  size_t first_missing_set() const;
  bool wants(size_t set) const;
  size_t spare_buffers() const;
  void restore(Set& set);
  void post_set(size_t index);
  void post_waiting();
  std::byte* data_of(uint64_t id);

  const Memory& memory_;
  const uint32_t buffer_bytes_;
  const rdmapool::DeviceId device_;
  std::array<Set, 1 + Settings::kSharersOfQueue> sets_;
  std::unique_ptr<ReceiveTarget> shared_;  // After sets_, to be destroyed before them.
  ReceiveTarget* target_;
  std::vector<uint64_t> unposted_;
  io::Callback post_job_;
  io::Timer retry_timer_;
  uint32_t claims_ = 0;
  uint32_t depth_ = 0;
};

}  // namespace rpc::rdma
