// The part of the calls' memory that one service may hold.
#pragma once

#include <algorithm>

#include "rpc/memory/allowance.h"
#include "rpc/memory/budget.h"
#include "rpc/memory/heap_ledger.h"

namespace rpc {

// For a service whose calls may wait without end, as for an upstream that is down. Each client has
// an account of its own in it, so that client's calls to other services go on too. Thread-safe.
class ServiceShare {
 public:
  // The shares divide a heap budget of their own.
  static size_t heap_bytes_of_each(size_t shares) {
    constexpr size_t kLeastBytes = 16 << 20;
    return std::max(HeapBudget().running_bytes / shares, kLeastBytes);
  }

  // Call it before the first connection. Of all `services`, `shares` have one of these.
  void resize(const MemoryBudget& pool, size_t services, size_t shares) {
    limit_bytes_ = pool.call_bytes / services;
    client_limit_bytes_ = pool.per_client_bytes / services;
    running_heap_.set_limit(heap_bytes_of_each(shares));
    calls_.refund(0);  // The first in its queue may now fit.
  }

  size_t limit_bytes() const { return limit_bytes_; }
  size_t held_bytes() const { return calls_.held_bytes(); }

 private:
  friend class ClientAccount;
  friend class Memory;

  std::atomic<size_t> limit_bytes_ = 0;
  std::atomic<size_t> client_limit_bytes_ = 0;
  Allowance calls_{limit_bytes_};
  HeapLedger running_heap_{0};
};

}  // namespace rpc
