// Waiting at a cap, for C: answers are kept until an event loop reads them.
#include <sys/eventfd.h>
#include <unistd.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <new>
#include <unordered_map>

#include "rdma/c/pool_handle.h"
#include "rdma/pool/errors.h"
#include "rdma/pool/pool_allocator.h"
#include "rdma/verbs/last_error.h"
#include "rdma/verbs/system.h"

using namespace rdmapool;

struct rdmapool_queue {
 public:
  explicit rdmapool_queue(rdmapool_pool& pool) noexcept : pool_(pool) { ++pool_.queues; }
  rdmapool_queue(const rdmapool_queue&) = delete;
  rdmapool_queue& operator=(const rdmapool_queue&) = delete;

  ~rdmapool_queue() {
    while (!by_cookie_.empty() && !is_inherited()) drop(by_cookie_.begin()->first);
    if (fd_ >= 0) close(fd_);
    --pool_.queues;
  }

  int fd() const noexcept { return fd_; }
  bool is_inherited() const noexcept { return pool_.core->is_inherited(); }

  Result<void> wait(size_t bytes, const AllocateOptions& options, uint64_t cookie) {
    std::list<Wait> fresh;
    Wait& wait = fresh.emplace_back(*this, cookie);
    wait.position = fresh.begin();
    if (!by_cookie_.emplace(cookie, &wait).second) {
      return Error::fixed(EEXIST, "the cookie is in use; read its answer, or choose another");
    }
    {
      const std::lock_guard lock(mutex_);
      waiting_.splice(waiting_.end(), fresh);
    }
    pool_.pool->wait(wait, bytes, options);
    return {};
  }

  // The oldest answer.
  std::optional<std::pair<uint64_t, Result<Buffer>>> read() {
    std::unique_lock lock(mutex_);
    if (answered_.empty()) return std::nullopt;
    const uint64_t cookie = answered_.front().cookie;
    std::list<Wait> taken = take(answered_.front());
    return std::pair(cookie, std::move(*taken.front().answer));
  }

  // False if the cookie is not in use.
  bool drop(uint64_t cookie) {
    const auto found = by_cookie_.find(cookie);
    if (found == by_cookie_.end()) return false;
    Wait& wait = *found->second;
    const bool cancelled = pool_.pool->cancel(wait);
    std::list<Wait> taken;  // Freeing its buffer may answer another wait, which takes the lock.
    std::unique_lock lock(mutex_);
    delivered_.wait(lock, [&] { return cancelled || wait.answer.has_value(); });
    taken = take(wait);
    return true;
  }

 private:
  struct Wait final : Waiter {
    Wait(rdmapool_queue& owner, uint64_t name) noexcept : queue(owner), cookie(name) {}

    void on_ready(Result<Buffer> buffer) noexcept override {
      const std::lock_guard lock(queue.mutex_);
      answer.emplace(std::move(buffer));
      if (queue.answered_.empty()) eventfd_write(queue.fd_, 1);
      queue.answered_.splice(queue.answered_.end(), queue.waiting_, position);
      queue.delivered_.notify_one();
    }

    rdmapool_queue& queue;
    const uint64_t cookie;
    std::list<Wait>::iterator position;
    std::optional<Result<Buffer>> answer;
  };

  // Needs the lock.
  std::list<Wait> take(Wait& wait) noexcept {
    by_cookie_.erase(wait.cookie);
    std::list<Wait> taken;
    taken.splice(taken.end(), wait.answer ? answered_ : waiting_, wait.position);
    if (eventfd_t count = 0; wait.answer && answered_.empty()) eventfd_read(fd_, &count);
    return taken;
  }

  rdmapool_pool& pool_;
  std::unordered_map<uint64_t, Wait*> by_cookie_;  // Only the queue's user touches it.
  std::mutex mutex_;
  std::condition_variable delivered_;
  std::list<Wait> waiting_;
  std::list<Wait> answered_;
  const int fd_ = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);  // Readable while there are answers.
};

namespace {

// In a child, the lock may be held for ever, and the descriptor is still the parent's.
int check_queue(const rdmapool_queue* queue) noexcept {
  if (queue == nullptr) return detail::null_argument();
  return queue->is_inherited() ? detail::report(detail::pool_is_inherited()) : 0;
}

}  // namespace

int rdmapool_queue_create(rdmapool_pool* pool, rdmapool_queue** queue) try {
  if (pool == nullptr || queue == nullptr) return detail::null_argument();
  auto made = std::make_unique<rdmapool_queue>(*pool);
  if (const int code = errno; made->fd() < 0) {
    return detail::report(detail::system_error(code, "cannot make the queue's descriptor",
                                               "close some, or raise ulimit -n"));
  }
  *queue = made.release();
  return 0;
} catch (const std::bad_alloc&) {
  return detail::report(detail::no_bookkeeping_memory());
}

int rdmapool_queue_fd(const rdmapool_queue* queue) { return queue != nullptr ? queue->fd() : -1; }

int rdmapool_queue_wait(rdmapool_queue* queue, unsigned partition, size_t length, size_t alignment,
                        int flags, uint64_t cookie) try {
  if (const int code = check_queue(queue)) return code;
  const auto options = detail::options_of(partition, alignment, flags);
  if (!options) return detail::report(options.error());
  return detail::status_of(queue->wait(length, *options, cookie));
} catch (const std::bad_alloc&) {
  return detail::report(detail::no_bookkeeping_memory());
}

int rdmapool_queue_read(rdmapool_queue* queue, rdmapool_answer* answer) {
  if (const int code = check_queue(queue)) return code;
  if (answer == nullptr) return detail::null_argument();
  auto oldest = queue->read();
  if (!oldest) {
    return detail::report(Error::fixed(EAGAIN, "the queue has no answer; poll its descriptor"));
  }
  auto& [cookie, buffer] = *oldest;
  *answer = {.cookie = cookie, .error = detail::status_of(buffer)};
  if (buffer) {
    const size_t length = buffer->size();
    const Keys keys = buffer->keys();
    answer->buffer = {buffer->release(), length, raw(keys.lkey), raw(keys.rkey)};
  }
  return 0;
}

int rdmapool_queue_cancel(rdmapool_queue* queue, uint64_t cookie) {
  if (const int code = check_queue(queue)) return code;
  if (queue->drop(cookie)) return 0;
  return detail::report(
      Error::fixed(ENOENT, "the cookie is not in use; cancel a wait before its answer is read"));
}

int rdmapool_queue_destroy(rdmapool_queue* queue) {
  delete queue;
  return 0;
}
