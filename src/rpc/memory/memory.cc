#include "rpc/memory/memory.h"

#include <fmt/core.h>

#include <set>

namespace rpc {

QueueMemory::~QueueMemory() {
  if (memory_ != nullptr) memory_->queue_bytes_ -= buffer_.size();
}

io::Result<std::unique_ptr<Memory>> Memory::create(rdmapool::Pool& pool,
                                                   const HeapBudget& heap_budget) {
  using rdmapool::Access;
  auto queues = pool.add_partition(Access::kLocalWrite);
  if (!queues) return queues.error();
  auto remote_writable = pool.add_partition(Access::kLocalWrite | Access::kRemoteWrite);
  if (!remote_writable) return remote_writable.error();
  return std::unique_ptr<Memory>(new Memory(pool, *queues, *remote_writable, heap_budget));
}

Memory::Memory(rdmapool::Pool& pool, rdmapool::Partition queues,
               rdmapool::Partition remote_writable, const HeapBudget& heap_budget)
    : pool_(pool),
      region_bytes_(pool.settings().region_size),
      supply_(pool, queues, remote_writable),
      timer_(pool, [this] { return supply_.evict_excess(); }),
      heap_budget_(heap_budget) {
  update_budget();
}

void Memory::update_budget() {
  const MemoryBudget budget = MemoryBudget::of(pool_.settings());
  queue_limit_bytes_ = budget.queue_bytes;
  client_limit_bytes_ = budget.per_client_bytes;
  call_limit_bytes_ = budget.call_bytes;
  all_calls_.refund(0);  // The first in its queue may now fit.
  note_activity();       // New limits must take hold even if no call comes.
}

std::shared_ptr<ClientAccount> Memory::account_of(const io::Address& peer,
                                                  const std::shared_ptr<ServiceShare>& service) {
  const std::shared_ptr<ClientAccount> whole = service ? account_of(peer) : nullptr;
  const std::lock_guard lock(mutex_);
  std::weak_ptr<ClientAccount>& known = accounts_[{peer.host(), service.get()}];
  std::shared_ptr<ClientAccount> account = known.lock();
  if (account) return account;
  known = account = service ? std::make_shared<ClientAccount>(whole, service)
                            : std::make_shared<ClientAccount>(*this, peer.with_port(0));
  return account;
}

io::Task<io::Result<QueueMemory>> Memory::acquire_queue(size_t bytes, Cancellation& cancellation) {
  if (queue_bytes_.fetch_add(bytes) + bytes > queue_limit_bytes_) {
    queue_bytes_ -= bytes;
    co_return io::Error(ENOMEM, fmt::format("connections already use their {} KiB of the pool; "
                                            "raise max_size in [pool], or lower credits in [rdma]",
                                            queue_limit_bytes_ >> 10));
  }
  auto buffer = co_await supply_.take(bytes, MemoryKind::kQueues, cancellation);
  if (!buffer) {
    queue_bytes_ -= bytes;
    co_return buffer.error();
  }
  co_return QueueMemory(std::move(*buffer), *this);
}

void Memory::forget_account(const io::Address& address, const ServiceShare* service) {
  const std::lock_guard lock(mutex_);
  // The client may have a new account by now.
  const auto found = accounts_.find({address.host(), service});
  if (found != accounts_.end() && found->second.expired()) accounts_.erase(found);
}

void Memory::count_released(size_t bytes) {
  reserved_bytes_.fetch_sub(bytes, std::memory_order_relaxed);
  supply_.evict_for_waiters();
}

void Memory::count_reserved(size_t bytes) {
  const size_t reserved = reserved_bytes_.fetch_add(bytes, std::memory_order_relaxed) + bytes;
  size_t peak = peak_reserved_bytes_.load(std::memory_order_relaxed);
  while (peak < reserved && !peak_reserved_bytes_.compare_exchange_weak(peak, reserved)) {
  }
}

MemoryStats Memory::stats() {
  std::vector<std::shared_ptr<ClientAccount>> accounts;  // Outlives the lock: each takes it to end.
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, known] : accounts_) {
      if (auto account = known.lock()) accounts.push_back(std::move(account));
    }
  }
  MemoryStats stats{waits_, queue_bytes_, reserved_bytes_, peak_reserved_bytes_};
  std::set<const ServiceShare*> services;
  for (const auto& account : accounts) {
    const ClientStats part = account->stats();
    if (account->service() == nullptr) {
      stats.clients.push_back(part);
      continue;
    }
    // It follows the client's main account.
    stats.clients.back().held_bytes += part.held_bytes;
    stats.clients.back().waiting_calls += part.waiting_calls;
    services.insert(account->service());
  }
  stats.heap_bytes = running_heap_.held_bytes() + waiting_heap_.held_bytes();
  for (const ServiceShare* service : services) {
    stats.heap_bytes += service->running_heap_.held_bytes();
  }
  return stats;
}

}  // namespace rpc
