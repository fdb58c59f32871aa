// The transports' use of the buffer pool: who gets how much, and in what order.
//
// No deadlock, by two rules. A connection's queues come from a budget of their own, so receiving
// and replying never wait for the pool. And a call waits for a buffer only while it holds none.
#pragma once

#include <rdmapool/pool.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "io/address.h"
#include "io/task.h"
#include "io/wakeup.h"

namespace rpc {

// A megabyte of payload, and room for any headers around it.
inline constexpr size_t kMaxMessageBytes = (1 << 20) + (16 << 10);

class Account;
class Memory;

// A pool buffer that counts against a client's share until it is destroyed, on any thread.
class Lease {
 public:
  Lease() = default;
  Lease(Lease&& other) noexcept = default;
  Lease& operator=(Lease&& other) noexcept;
  ~Lease();

  explicit operator bool() const { return account_ != nullptr; }
  std::span<std::byte> bytes() { return buffer_.bytes(); }
  const rdmapool::Buffer& buffer() const { return buffer_; }

 private:
  friend class Account;
  Lease(rdmapool::Buffer buffer, std::shared_ptr<Account> account)
      : buffer_(std::move(buffer)), account_(std::move(account)) {}

  rdmapool::Buffer buffer_;
  std::shared_ptr<Account> account_;
};

enum class Use {
  kData,
  kRemoteWritable,  // The target of an RDMA Read on iWARP, which the peer gets a key to.
  kQueues,          // Held for as long as a connection lasts.
};

// Ends waits when a connection closes.
struct Cancellation {
  bool cancelled = false;
  io::Condition changed;
};

// What one client address holds, over all its connections. Only its oldest waiter stands in the
// pool's queue, so clients take turns however many calls each has waiting. Thread-safe.
class Account : public std::enable_shared_from_this<Account> {
 public:
  Account(Memory& memory, const io::Address& address) : memory_(memory), address_(address) {}
  ~Account();

  // Empty if it would have to wait.
  Lease try_acquire(size_t bytes, Use use);
  // Empty if it was cancelled, or the pool did not give that much in good time.
  io::Task<Lease> acquire(size_t bytes, Use use, Cancellation& cancellation);

  bool is_waiting() const { return waiting_.load(std::memory_order_relaxed) > 0; }
  size_t connections() const { return connections_.load(std::memory_order_relaxed); }

 private:
  friend class Connection;
  friend class Lease;
  friend class Memory;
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
  io::List<Turn> turns_;
};

// Registered memory for a connection's queues.
class QueueMemory {
 public:
  QueueMemory(QueueMemory&& other) noexcept
      : buffer_(std::move(other.buffer_)), memory_(std::exchange(other.memory_, nullptr)) {}
  ~QueueMemory();

  rdmapool::Buffer& buffer() { return buffer_; }

 private:
  friend class Memory;
  QueueMemory(rdmapool::Buffer buffer, Memory& memory)
      : buffer_(std::move(buffer)), memory_(&memory) {}

  rdmapool::Buffer buffer_;
  Memory* memory_;
};

struct ClientStats {
  io::Address address;
  size_t connections = 0;
  uint64_t calls = 0;
  size_t held_bytes = 0;
  size_t waiting_calls = 0;
};

struct MemoryStats {
  uint64_t waits = 0;  // Calls that had to wait, for their share or for the pool.
  size_t queue_bytes = 0;
  size_t leased_bytes = 0;
  size_t peak_leased_bytes = 0;
  std::vector<ClientStats> clients;
};

// How a pool's cap is divided.
struct MemoryBudget {
  size_t queue_bytes = 0;       // The most for all connections' queues.
  size_t call_bytes = 0;        // What is then left for calls.
  size_t per_client_bytes = 0;  // The most for one address's calls.

  static MemoryBudget of(const rdmapool::PoolSettings& settings);
  // The smallest max_size that has room for queues and one call of the largest size.
  static size_t smallest_max_size(size_t region_size);
};

// One for the whole server. Thread-safe. It must outlive every connection, and `pool` must
// outlive it.
class Memory {
 public:
  static io::Result<std::unique_ptr<Memory>> create(rdmapool::Pool& pool);

  // Call after the pool's limits change.
  void update_budget();

  std::shared_ptr<Account> account_of(const io::Address& peer);

  // Waits its turn if calls fill the pool. Fails if the queues' budget is spent.
  io::Task<io::Result<QueueMemory>> acquire_queue(size_t bytes, Cancellation& cancellation);
  // Whether the queues' budget would still be half free: what is only nice to have asks first.
  bool can_spare_for_queue(size_t bytes) const {
    return queue_bytes_ + bytes <= queue_limit_bytes_ / 2;
  }
  bool queues_are_scarce() const { return queue_bytes_ > queue_limit_bytes_ / 4 * 3; }

  rdmapool::Pool& pool() { return pool_; }
  MemoryStats stats();

 private:
  friend class Account;
  friend class Lease;
  friend class QueueMemory;

  Memory(rdmapool::Pool& pool, rdmapool::Partition queues, rdmapool::Partition remote_writable);
  size_t footprint(size_t bytes) const;
  rdmapool::AllocateOptions options_for(Use use) const;
  io::Task<io::Result<rdmapool::Buffer>> wait_for_pool(size_t bytes, Use use,
                                                       Cancellation& cancellation);
  void count_lease(size_t bytes);

  rdmapool::Pool& pool_;
  const size_t region_bytes_;
  const rdmapool::Partition queues_;
  const rdmapool::Partition remote_writable_;
  std::atomic<size_t> queue_limit_bytes_ = 0;
  std::atomic<size_t> client_limit_bytes_ = 0;
  std::atomic<size_t> queue_bytes_ = 0;
  std::atomic<size_t> leased_bytes_ = 0;
  std::atomic<size_t> peak_leased_bytes_ = 0;
  std::atomic<uint64_t> waits_ = 0;
  std::mutex mutex_;
  std::map<io::Host, std::weak_ptr<Account>> accounts_;
};

}  // namespace rpc
