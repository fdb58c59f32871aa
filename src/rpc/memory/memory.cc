#include "rpc/memory/memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "io/log.h"

namespace rpc {
namespace {

// A refused registration usually clears when other calls end, so it is not final at once.
constexpr auto kRegistrationRetryDelay = std::chrono::milliseconds(50);
constexpr int kRegistrationRetries = 100;
// The pool's queue is strict, so a request that cannot be met must not stand in it for ever.
constexpr auto kPoolWaitLimit = std::chrono::seconds(45);
constexpr const char* kNoRoom = "gave up waiting for pool memory; raise max_size in [pool]";

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// A place in the pool's queue, which any thread may answer.
class PoolWait final : public rdmapool::Waiter {
 public:
  void on_ready(io::Result<rdmapool::Buffer> buffer) noexcept override {
    const std::lock_guard lock(mutex_);
    answer_.emplace(std::move(buffer));
    wakeup.notify();
  }

  std::optional<io::Result<rdmapool::Buffer>> take_answer() {
    const std::lock_guard lock(mutex_);
    return std::exchange(answer_, std::nullopt);
  }

  io::Wakeup wakeup;

 private:
  std::mutex mutex_;
  std::optional<io::Result<rdmapool::Buffer>> answer_;
};

}  // namespace

Lease& Lease::operator=(Lease&& other) noexcept {
  Lease previous(std::move(other));
  std::swap(buffer_, previous.buffer_);
  std::swap(account_, previous.account_);
  return *this;
}

Lease::~Lease() {
  if (!account_) return;
  const size_t bytes = buffer_.size();
  buffer_ = {};
  account_->memory_.leased_bytes_.fetch_sub(bytes, std::memory_order_relaxed);
  account_->refund(bytes);
}

// A place in a client's own queue.
class Account::Turn : public io::ListNode {
 public:
  explicit Turn(Account& account) : account_(account) {
    const std::lock_guard lock(account_.mutex_);
    account_.turns_.push_back(*this);
    ++account_.waiting_;
  }

  ~Turn() {
    const std::lock_guard lock(account_.mutex_);
    unlink();
    --account_.waiting_;
    if (!account_.turns_.empty()) account_.turns_.front().wakeup.notify();
  }

  bool is_first() {
    const std::lock_guard lock(account_.mutex_);
    return &account_.turns_.front() == this;
  }

  io::Wakeup wakeup;

 private:
  Account& account_;
};

Account::~Account() {
  const std::lock_guard lock(memory_.mutex_);
  // The client may have a new account by now.
  const auto found = memory_.accounts_.find(address_.host());
  if (found != memory_.accounts_.end() && found->second.expired()) memory_.accounts_.erase(found);
}

bool Account::charge(size_t bytes) {
  bytes = memory_.footprint(bytes);
  const size_t limit = memory_.client_limit_bytes_.load(std::memory_order_relaxed);
  size_t held = held_bytes_.load();
  do {
    if (held > 0 && held + bytes > limit) return false;
  } while (!held_bytes_.compare_exchange_weak(held, held + bytes));
  return true;
}

void Account::refund(size_t bytes) {
  held_bytes_ -= memory_.footprint(bytes);
  if (waiting_.load() == 0) return;
  const std::lock_guard lock(mutex_);
  if (!turns_.empty()) turns_.front().wakeup.notify();
}

Lease Account::try_acquire(size_t bytes, Use use) {
  bytes = std::max<size_t>(bytes, 1);
  if (is_waiting() || !charge(bytes)) return {};
  auto buffer = memory_.pool_.allocate(bytes, memory_.options_for(use));
  if (!buffer) {
    refund(bytes);
    return {};
  }
  memory_.count_lease(bytes);
  return {std::move(*buffer), shared_from_this()};
}

io::Task<Lease> Account::acquire(size_t bytes, Use use, Cancellation& cancellation) {
  bytes = std::max<size_t>(bytes, 1);
  if (Lease lease = try_acquire(bytes, use)) co_return lease;

  ++memory_.waits_;
  Turn turn(*this);
  const io::Condition::Subscription subscription(cancellation.changed, turn.wakeup);
  while (!turn.is_first() || !charge(bytes)) {
    if (cancellation.cancelled) co_return Lease();
    co_await turn.wakeup.wait();
  }
  auto buffer = co_await memory_.wait_for_pool(bytes, use, cancellation);
  if (!buffer) {
    refund(bytes);
    co_return Lease();
  }
  memory_.count_lease(bytes);
  co_return Lease(std::move(*buffer), shared_from_this());
}

QueueMemory::~QueueMemory() {
  if (memory_ != nullptr) memory_->queue_bytes_ -= buffer_.size();
}

MemoryBudget MemoryBudget::of(const rdmapool::PoolSettings& settings) {
  const size_t regions = settings.max_size / settings.region_size;
  const size_t largest_call = round_up(kMaxMessageBytes, settings.region_size);
  const size_t usable = regions * settings.region_size;
  const size_t beside_one_call = usable - std::min(usable, largest_call);
  MemoryBudget budget;
  budget.queue_bytes =
      std::min(beside_one_call, std::max<size_t>(regions / 4 * settings.region_size,
                                                 round_up(1 << 20, settings.region_size)));
  budget.call_bytes = usable - budget.queue_bytes;
  budget.per_client_bytes = std::max(budget.call_bytes / 4 * 3, kMaxMessageBytes);
  return budget;
}

size_t MemoryBudget::smallest_max_size(size_t region_size) {
  return round_up(1 << 20, region_size) + round_up(kMaxMessageBytes, region_size);
}

io::Result<std::unique_ptr<Memory>> Memory::create(rdmapool::Pool& pool) {
  using rdmapool::Access;
  auto queues = pool.add_partition(Access::kLocalWrite);
  if (!queues) return queues.error();
  auto remote_writable = pool.add_partition(Access::kLocalWrite | Access::kRemoteWrite);
  if (!remote_writable) return remote_writable.error();
  return std::unique_ptr<Memory>(new Memory(pool, *queues, *remote_writable));
}

Memory::Memory(rdmapool::Pool& pool, rdmapool::Partition queues,
               rdmapool::Partition remote_writable)
    : pool_(pool),
      region_bytes_(pool.settings().region_size),
      queues_(queues),
      remote_writable_(remote_writable) {
  update_budget();
}

void Memory::update_budget() {
  const MemoryBudget budget = MemoryBudget::of(pool_.settings());
  queue_limit_bytes_ = budget.queue_bytes;
  client_limit_bytes_ = budget.per_client_bytes;
}

std::shared_ptr<Account> Memory::account_of(const io::Address& peer) {
  const std::lock_guard lock(mutex_);
  std::weak_ptr<Account>& known = accounts_[peer.host()];
  std::shared_ptr<Account> account = known.lock();
  if (!account) known = account = std::make_shared<Account>(*this, peer.with_port(0));
  return account;
}

io::Task<io::Result<QueueMemory>> Memory::acquire_queue(size_t bytes, Cancellation& cancellation) {
  if (queue_bytes_.fetch_add(bytes) + bytes > queue_limit_bytes_) {
    queue_bytes_ -= bytes;
    co_return io::Error(ENOMEM, fmt::format("connections already use their {} KiB of the pool; "
                                            "raise max_size in [pool], or lower credits in [rdma]",
                                            queue_limit_bytes_ >> 10));
  }
  auto buffer = co_await wait_for_pool(bytes, Use::kQueues, cancellation);
  if (!buffer) {
    queue_bytes_ -= bytes;
    co_return buffer.error();
  }
  co_return QueueMemory(std::move(*buffer), *this);
}

// Buffers just over a region, or half of one, leave the rest of it useless to their like.
size_t Memory::footprint(size_t bytes) const {
  if (bytes <= region_bytes_ / 8) return bytes;
  return bytes > region_bytes_ ? round_up(bytes, region_bytes_)
                               : region_bytes_ / (region_bytes_ / bytes);
}

rdmapool::AllocateOptions Memory::options_for(Use use) const {
  rdmapool::AllocateOptions options;
  if (use == Use::kQueues) options.partition = queues_;
  if (use == Use::kRemoteWritable) options.partition = remote_writable_;
  return options;
}

io::Task<io::Result<rdmapool::Buffer>> Memory::wait_for_pool(size_t bytes, Use use,
                                                             Cancellation& cancellation) {
  const auto cancelled = io::Error::fixed(ECANCELED, "the connection closed");
  for (int retries = 0; !cancellation.cancelled; ++retries) {
    PoolWait wait;
    const io::Condition::Subscription subscription(cancellation.changed, wait.wakeup);
    pool_.wait(wait, bytes, options_for(use));
    auto answer = wait.take_answer();
    bool in_time = true;
    while (!answer) {
      if ((cancellation.cancelled || !in_time) && pool_.cancel(wait)) {
        if (cancellation.cancelled) co_return cancelled;
        io::log(io::LogLevel::kWarning, "{}", kNoRoom);
        co_return io::Error::fixed(ETIMEDOUT, kNoRoom);
      }
      in_time = co_await wait.wakeup.wait(kPoolWaitLimit);
      answer = wait.take_answer();
    }
    if (answer->ok()) co_return std::move(*answer);
    io::log(io::LogLevel::kWarning, "the pool has no buffer of {} bytes: {}", bytes,
            answer->error().message());
    if (retries == kRegistrationRetries) co_return std::move(*answer);
    co_await cancellation.changed.wait(kRegistrationRetryDelay);
  }
  co_return cancelled;
}

void Memory::count_lease(size_t bytes) {
  const size_t leased = leased_bytes_.fetch_add(bytes, std::memory_order_relaxed) + bytes;
  size_t peak = peak_leased_bytes_.load(std::memory_order_relaxed);
  while (peak < leased && !peak_leased_bytes_.compare_exchange_weak(peak, leased)) {
  }
}

MemoryStats Memory::stats() {
  std::vector<std::shared_ptr<Account>> accounts;  // Outlives the lock, which ~Account takes.
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [host, known] : accounts_) {
      if (auto account = known.lock()) accounts.push_back(std::move(account));
    }
  }
  MemoryStats stats{waits_, queue_bytes_, leased_bytes_, peak_leased_bytes_};
  for (const auto& account : accounts) {
    stats.clients.push_back({account->address_, account->connections_, account->calls_,
                             account->held_bytes_, account->waiting_});
  }
  return stats;
}

}  // namespace rpc
