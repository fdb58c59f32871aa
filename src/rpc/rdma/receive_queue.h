// The buffers that calls arrive in.
#pragma once

#include <memory>
#include <vector>

#include "rpc/memory/memory.h"
#include "rpc/rdma/link.h"

namespace rpc::rdma {

// For one link, or shared by all of a loop's links on one device. A message is normally lent to
// its call where it lies. Once half of the buffers are out, messages are copied and their buffers
// posted again at once, so slow calls cannot starve the queue.
//
// A shared queue may hold fewer buffers than its links' credits add up to. A client whose Send
// finds it empty is told to retry, which InfiniBand and RoCE can do and iWARP cannot.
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
  ReceiveQueue(std::unique_ptr<ReceiveTarget> shared, uint32_t capacity, uint32_t buffer_bytes,
               rdmapool::DeviceId device);

  ReceiveTarget* shared_target() const { return shared_.get(); }
  // Null stops it posting.
  void attach(ReceiveTarget* link);

  // Carves `memory` into buffers and posts them. False if one was refused.
  bool add(QueueMemory memory);
  uint32_t depth() const { return static_cast<uint32_t>(buffers_.size()); }
  uint32_t capacity() const { return capacity_; }

  // For a completed receive: one or the other.
  void take(uint64_t id, uint32_t bytes, Received& into);
  void repost(uint64_t id);

 private:
  struct Buffer {
    std::byte* data;
    rdmapool::LocalKey key;
  };

  bool post(uint64_t id);

  const uint32_t capacity_;
  const uint32_t buffer_bytes_;
  const rdmapool::DeviceId device_;
  std::vector<QueueMemory> memory_;
  std::unique_ptr<ReceiveTarget> shared_;  // After memory_, to be destroyed before it.
  ReceiveTarget* target_;
  std::vector<Buffer> buffers_;
  std::vector<uint64_t> unposted_;
  uint32_t lent_ = 0;
};

}  // namespace rpc::rdma
