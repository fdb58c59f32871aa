#include "rpc/memory/buffer_supply.h"

#include <algorithm>
#include <optional>

#include "io/log.h"

namespace rpc {
namespace {

// A refused registration usually clears when other calls end, so it is not final at once.
constexpr auto kRegistrationRetryDelay = std::chrono::milliseconds(50);
constexpr int kRegistrationRetries = 100;

}  // namespace

// A place in the pool's queue, which any thread may answer.
class BufferSupply::PoolWait final : public rdmapool::Waiter {
 public:
  PoolWait(BufferSupply& supply, size_t bytes) : supply_(supply), bytes_(bytes) {}

  void join(MemoryKind kind) {
    supply_.awaited_bytes_ += bytes_;
    supply_.pool_.wait(*this, bytes_, supply_.options_for(kind));
    supply_.evict_for_waiters();
  }

  // False if it is too late, and an answer is on its way.
  bool leave() {
    if (!supply_.pool_.cancel(*this)) return false;
    supply_.awaited_bytes_ -= bytes_;
    return true;
  }

  void on_ready(io::Result<rdmapool::Buffer> buffer) noexcept override {
    supply_.awaited_bytes_ -= bytes_;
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
  BufferSupply& supply_;
  const size_t bytes_;
  std::mutex mutex_;
  std::optional<io::Result<rdmapool::Buffer>> answer_;
};

io::Result<rdmapool::Buffer> BufferSupply::try_take(size_t bytes, MemoryKind kind) {
  while (true) {
    auto buffer = pool_.allocate(bytes, options_for(kind));
    if (buffer || !evict(bytes)) return buffer;
  }
}

io::Task<io::Result<rdmapool::Buffer>> BufferSupply::take(size_t bytes, MemoryKind kind,
                                                          Cancellation& cancellation) {
  const auto cancelled = io::Error::fixed(ECANCELED, "the connection closed");
  for (int retries = 0; !cancellation.cancelled; ++retries) {
    PoolWait wait(*this, bytes);
    const io::Condition::Subscription subscription(cancellation.changed, wait.wakeup);
    wait.join(kind);
    auto answer = wait.take_answer();
    bool in_time = true;
    while (!answer) {
      if ((cancellation.cancelled || !in_time) && wait.leave()) {
        if (cancellation.cancelled) co_return cancelled;
        io::log(io::LogLevel::kWarning, "{}", kNoRoomInPool);
        co_return io::Error::fixed(ETIMEDOUT, kNoRoomInPool);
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

void BufferSupply::add_cache(Evictable& cache) {
  const std::lock_guard lock(caches_mutex_);
  caches_.push_back(&cache);
}

void BufferSupply::remove_cache(Evictable& cache) {
  const std::lock_guard lock(caches_mutex_);
  std::erase(caches_, &cache);
}

bool BufferSupply::evict_excess() {
  const rdmapool::PoolStats stats = pool_.stats();
  const size_t busy_bytes = stats.registered_bytes - stats.unused_bytes;
  const size_t max_size = pool_.settings().max_size;
  return busy_bytes > max_size && evict(busy_bytes - max_size);
}

rdmapool::AllocateOptions BufferSupply::options_for(MemoryKind kind) const {
  rdmapool::AllocateOptions options;
  if (kind == MemoryKind::kQueues) options.partition = queues_;
  if (kind == MemoryKind::kRemoteWritable) options.partition = remote_writable_;
  return options;
}

// Caches give in turn.
bool BufferSupply::evict(size_t wanted_bytes) {
  const std::lock_guard lock(caches_mutex_);
  for (size_t asked = 0; asked < caches_.size(); ++asked) {
    std::rotate(caches_.begin(), caches_.begin() + 1, caches_.end());
    if (caches_.back()->evict(wanted_bytes)) return true;
  }
  return false;
}

}  // namespace rpc
