#include "rdma/verbs/idle_registrations.h"

#include <pthread.h>

#include <atomic>
#include <memory>
#include <utility>

namespace rdmapool::detail {

struct IdleRegistrations::Registry {
  // The lock is made anew, not held across the fork. Its takers may hold locks of their own that
  // other fork handlers wait for.
  static void forget_in_child() {
    std::construct_at(&mutex);
    first = nullptr;
  }

  static inline std::mutex mutex;
  static inline IdleRegistrations* first = nullptr;
  static inline std::atomic<uint64_t> rounds = 0;
  static const int fork_handler_error;
};

const int IdleRegistrations::Registry::fork_handler_error =
    pthread_atfork(nullptr, nullptr, forget_in_child);

IdleRegistrations::IdleRegistrations(Drop drop) noexcept : drop_(std::move(drop)) {
  const std::lock_guard lock(Registry::mutex);
  next_ = std::exchange(Registry::first, this);
}

IdleRegistrations::~IdleRegistrations() {
  const std::lock_guard lock(Registry::mutex);
  IdleRegistrations** link = &Registry::first;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

std::unique_lock<std::mutex> IdleRegistrations::pause() noexcept {
  return std::unique_lock(Registry::mutex);
}

uint64_t IdleRegistrations::rounds() noexcept { return Registry::rounds.load(); }

bool IdleRegistrations::make_room(size_t count, const IdleRegistrations* own,
                                  uint64_t rounds_seen) noexcept {
  const std::lock_guard lock(Registry::mutex);
  if (drop_from_all(0) || (own != nullptr && own->drop_(count)) || drop_from_all(count)) {
    ++Registry::rounds;
  }
  // Another thread may have dropped the last ones since the caller's attempt.
  return Registry::rounds != rounds_seen;
}

bool IdleRegistrations::drop_from_all(size_t count) noexcept {
  bool dropped = false;
  for (const auto* owner = Registry::first; owner != nullptr; owner = owner->next_) {
    if (owner->drop_(count)) dropped = true;
  }
  return dropped;
}

}  // namespace rdmapool::detail
