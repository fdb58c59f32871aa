// What one client address holds of the pool and of the heap, over all its connections.
#pragma once

#include <atomic>
#include <memory>

#include "io/address.h"
#include "rpc/memory/allowance.h"
#include "rpc/memory/heap_ledger.h"
#include "rpc/memory/reservation.h"
#include "rpc/memory/service_share.h"

namespace rpc {

class Memory;

struct ClientStats {
  io::Address address;
  size_t connections = 0;
  uint64_t calls = 0;
  size_t held_bytes = 0;
  size_t waiting_calls = 0;
};

// Only its oldest waiter stands in the queue of all calls, so clients take turns however many calls
// each has waiting. Thread-safe.
class ClientAccount : public std::enable_shared_from_this<ClientAccount> {
 public:
  ClientAccount(Memory& memory, const io::Address& address);
  // The client's account in one service. Its connections and calls still count in `whole`.
  ClientAccount(std::shared_ptr<ClientAccount> whole, std::shared_ptr<ServiceShare> service);
  ~ClientAccount();

  // Empty if it would have to wait. No reservation has less than one byte.
  Reservation try_reserve(size_t bytes, MemoryKind kind);
  // Empty if it was cancelled, or the pool did not give that much in good time.
  io::Task<Reservation> reserve(size_t bytes, MemoryKind kind, Cancellation& cancellation);

  // With no memory of its own: for buffers of a cache that a call keeps from being freed.
  Reservation try_charge(size_t footprint_bytes);

  HeapAccount& running_heap() { return running_heap_; }
  // For RDMA calls that have arrived, and wait for the other.
  HeapAccount& waiting_heap() { return whole_.waiting_heap_; }

  const ServiceShare* service() const { return service_.get(); }
  bool is_waiting() const { return share_.waiting() > 0 || running_heap_.is_waiting(); }
  size_t connections() const { return whole_.connections_.load(std::memory_order_relaxed); }
  ClientStats stats() const {
    return {address_, connections_, calls_, share_.held_bytes(), share_.waiting()};
  }

  void count_opened_connection() { ++whole_.connections_; }
  void count_closed_connection() { --whole_.connections_; }
  void count_call() { whole_.calls_.fetch_add(1, std::memory_order_relaxed); }

 private:
  friend class Reservation;

  io::Task<bool> charge_service(size_t footprint_bytes, Cancellation& cancellation);
  io::Task<bool> charge_all_calls(size_t footprint_bytes, Cancellation& cancellation);
  bool try_add(size_t footprint_bytes);
  void refund_shares(size_t footprint_bytes);
  void refund(size_t footprint_bytes);

  Memory& memory_;
  const io::Address address_;
  const std::shared_ptr<ServiceShare> service_;  // Both are null in a client's main account.
  const std::shared_ptr<ClientAccount> main_;
  ClientAccount& whole_ = main_ ? *main_ : *this;
  Allowance share_;
  HeapAccount running_heap_;
  HeapAccount waiting_heap_;
  std::atomic<size_t> connections_ = 0;
  std::atomic<uint64_t> calls_ = 0;
};

}  // namespace rpc
