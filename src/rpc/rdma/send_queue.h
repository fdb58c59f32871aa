// Sends, RDMA Writes and RDMA Reads on one link.
#pragma once

#include <coroutine>
#include <optional>
#include <vector>

#include "io/watchers.h"
#include "rpc/dispatch/connection.h"
#include "rpc/memory/memory.h"
#include "rpc/rdma/link.h"
#include "rpc/rdma/receive_queue.h"
#include "rpc/rdma/wire.h"

namespace rpc::rdma {

// Local bytes. Those with no key are copied to registered memory as they are posted.
struct Piece {
  Bytes data;
  std::optional<rdmapool::LocalKey> key;
};

// Work requests that are posted in order, and awaited as one. It keeps its storage when cleared.
class Transfer : public io::ListNode {
 public:
  void clear();
  // Frees the storage if it has grown beyond what usual calls need. Not while it is queued.
  void trim();
  bool empty() const { return requests_.empty(); }

  void add_read(const Piece& into, const Segment& from);
  void add_write(const Piece& from, uint32_t key, uint64_t address);
  // Pieces follow through extend_send(). A `reply` gives the client's credit back.
  void add_send(bool reply, std::optional<uint32_t> invalidate_key);
  void extend_send(const Piece& piece);

 private:
  friend class SendQueue;

  struct Work {
    ibv_wr_opcode opcode;
    uint32_t remote_key = 0;
    uint64_t remote_address = 0;
    size_t first_piece = 0;
    size_t piece_count = 0;
    size_t copied_bytes = 0;
    bool reply = false;
  };

  std::vector<Work> requests_;
  std::vector<Piece> pieces_;
  size_t posted_ = 0;
  size_t unfinished_ = 0;
  std::coroutine_handle<> task_;
  bool succeeded_ = false;
};

// Posts transfers first come, first served, as far as there are free slots and room in a small
// ring of registered memory. A transfer of any length therefore goes through a queue of any
// depth, with nothing from the pool. All that is ready is posted as one chain before the loop
// sleeps.
//
// A short Send goes inside its work request. A transfer that is no more than that ends when it is
// posted, and most of those ask for no completion, which would only wake the loop again.
//
// A completion vouches only for its own request and the unsignalled ones just before it, and a
// Send's never for a Read: on some drivers a Send completes while an earlier Read still waits.
//
// Threads: only the connection's loop.
// Ownership: a transfer's memory must last until run() returns. After a failure that is when the
// link has been released, since until then the device may still use it.
class SendQueue {
 public:
  struct Run {
    bool await_ready();
    void await_suspend(std::coroutine_handle<> task);
    bool await_resume() const { return transfer.succeeded_; }

    SendQueue& queue;
    Transfer& transfer;
  };

  // A failure or a stall closes `connection`.
  SendQueue(Connection& connection, Link& link, ReceiveQueue& receives, QueueDepths depths,
            uint32_t max_reads, QueueMemory ring);

  // The most that one request may have copied.
  size_t max_copied_bytes() const { return ring_bytes_ / 4; }

  // Gives whether all of `transfer` completed.
  Run run(Transfer& transfer) { return {*this, transfer}; }

  uint64_t replies_posted() const { return replies_posted_; }

  void on_completion(const ibv_wc& completion);
  // Fails every transfer. Call it once the link has been released.
  void abandon();

 private:
  struct Chain;

  // A posted request.
  struct Slot {
    Transfer* transfer = nullptr;  // Null if none waits for it.
    uint64_t ring_end = 0;
    bool is_read = false;
    bool is_signalled = false;
    bool is_finished = false;
  };

  enum class Invalidation : uint8_t { kUntried, kWorks, kRefused };

  Slot& slot(uint64_t sequence) { return slots_[sequence % slots_.size()]; }
  void post_waiting();
  PostStatus post(Chain& chain);
  PostStatus try_invalidation(ibv_send_wr& send);
  void signal(ibv_send_wr& work);
  bool append(Transfer& transfer, Chain& chain);
  bool fits_inline(const Transfer& transfer) const;
  void gather_inline(const Transfer& transfer, ibv_send_wr& work) const;
  void gather(const Transfer& transfer, std::byte* copy, ibv_send_wr& work) const;
  std::byte* reserve(size_t bytes);
  void finish(uint64_t sequence, io::List<Transfer>& finished);
  void check_progress();

  Connection& connection_;
  Link& link_;
  ReceiveQueue& receives_;
  QueueMemory ring_;
  const size_t ring_bytes_;
  const rdmapool::LocalKey ring_key_;
  const uint32_t max_reads_;
  const uint32_t inline_send_bytes_;
  const uint32_t max_gather_;
  // An iWARP completion says only that TCP has the bytes, and Soft-iWARP gives TCP an unsignalled
  // request's by reference. They could then be read after the buffer has gone to another call.
  const bool signals_all_;
  Invalidation invalidation_ = Invalidation::kUntried;
  // These five only grow. Ring offsets and slot numbers are their remainders.
  uint64_t ring_reserved_ = 0;
  uint64_t ring_released_ = 0;
  uint64_t posted_ = 0;
  uint64_t retired_ = 0;    // All before this have finished.
  uint64_t signalled_ = 0;  // All before this will be vouched for by a completion.
  std::vector<Slot> slots_;
  uint32_t reads_in_flight_ = 0;
  uint64_t replies_posted_ = 0;

  io::List<Transfer> waiting_;
  io::List<Transfer> in_flight_;
  io::Callback post_job_;
  io::Timer progress_timer_;
  uint64_t retired_at_last_check_ = 0;
};

}  // namespace rpc::rdma
