// A count of pool bytes that are held, under a limit, and the queue of those who wait for more.
#pragma once

#include <atomic>
#include <mutex>

#include "io/waiter_queue.h"
#include "rpc/memory/cancellation.h"

namespace rpc {

// While nothing is held, a request of any size is granted. Thread-safe.
class Allowance {
 public:
  // A place in the queue. Those behind it wait until it is destroyed.
  class Turn : private io::Waiter<> {
   public:
    explicit Turn(Allowance& allowance);
    ~Turn();

    // False if it was cancelled, or `patience` passed.
    io::Task<bool> charge(size_t bytes, Cancellation& cancellation, io::Duration patience);

   private:
    bool is_first();

    Allowance& allowance_;
  };

  // `limit_bytes` may change, and must outlive this.
  explicit Allowance(const std::atomic<size_t>& limit_bytes) : limit_bytes_(limit_bytes) {}

  // False if it would have to wait.
  bool try_charge(size_t bytes) { return waiting() == 0 && add(bytes); }
  void refund(size_t bytes);

  size_t held_bytes() const { return held_bytes_; }
  size_t waiting() const { return waiting_.load(std::memory_order_relaxed); }

 private:
  bool add(size_t bytes);

  const std::atomic<size_t>& limit_bytes_;
  std::atomic<size_t> held_bytes_ = 0;
  std::atomic<size_t> waiting_ = 0;
  std::mutex mutex_;
  io::WaiterQueue<> turns_;
};

}  // namespace rpc
