// What one client address holds of the pool, over all its connections.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "io/address.h"
#include "io/waiter_queue.h"
#include "rpc/memory/cancellation.h"
#include "rpc/memory/reservation.h"

namespace rpc {

class Memory;

struct ClientStats {
  io::Address address;
  size_t connections = 0;
  uint64_t calls = 0;
  size_t held_bytes = 0;
  size_t waiting_calls = 0;
};

// Only its oldest waiter stands in the pool's queue, so clients take turns however many calls each
// has waiting. Thread-safe.
class ClientAccount : public std::enable_shared_from_this<ClientAccount> {
 public:
  ClientAccount(Memory& memory, const io::Address& address) : memory_(memory), address_(address) {}
  ~ClientAccount();

  // Empty if it would have to wait. No reservation has less than one byte.
  Reservation try_reserve(size_t bytes, MemoryKind kind);
  // Empty if it was cancelled, or the pool did not give that much in good time.
  io::Task<Reservation> reserve(size_t bytes, MemoryKind kind, Cancellation& cancellation);

  bool is_waiting() const { return waiting_.load(std::memory_order_relaxed) > 0; }
  size_t connections() const { return connections_.load(std::memory_order_relaxed); }
  ClientStats stats() const { return {address_, connections_, calls_, held_bytes_, waiting_}; }

  void count_opened_connection() { ++connections_; }
  void count_closed_connection() { --connections_; }
  void count_call() { calls_.fetch_add(1, std::memory_order_relaxed); }

 private:
  friend class Reservation;
  class Turn;

  bool charge(size_t bytes);
  void refund(size_t bytes);

  Memory& memory_;
  const io::Address address_;
  std::atomic<size_t> held_bytes_ = 0;
  std::atomic<size_t> waiting_ = 0;
  std::atomic<size_t> connections_ = 0;
  std::atomic<uint64_t> calls_ = 0;
  std::mutex mutex_;
  io::WaiterQueue<> turns_;
};

}  // namespace rpc
