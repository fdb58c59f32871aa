// Each thread's list of its caches, and their end when it exits.
#include <pthread.h>

#include <new>

#include "rdma/pool/pool_allocator.h"
#include "rdma/pool/thread_cache/thread_cache.h"

namespace rdmapool::detail {
namespace {

constinit CacheFront always_closed;
[[gnu::tls_model("initial-exec")]] __thread bool thread_is_exiting = false;

// A key's destructor runs after those of thread_local objects, which may free buffers. Whatever
// is freed later still goes straight to the pool.
void retire_own_caches(void* /*unused*/) noexcept {
  thread_is_exiting = true;
  current_cache = &always_closed;
  while (own_caches != nullptr) {
    const std::unique_ptr<ThreadCache> cache(std::exchange(own_caches, own_caches->next_in_thread));
    if (const auto core = cache->core.lock()) core->retire(*cache);
  }
}

// What they hold is not mapped in a child.
void forget_inherited_caches() noexcept {
  current_cache = &always_closed;
  for (ThreadCache* cache = own_caches; cache != nullptr; cache = cache->next_in_thread) {
    cache->partition.store(nullptr, std::memory_order_relaxed);
  }
}

const bool forks_are_handled = pthread_atfork(nullptr, nullptr, forget_inherited_caches) == 0;

bool arrange_retirement() noexcept {
  static pthread_key_t key;
  static const bool have_key = pthread_key_create(&key, retire_own_caches) == 0;
  return have_key && pthread_setspecific(key, &key) == 0;
}

void delete_abandoned_caches() noexcept {
  current_cache = &always_closed;
  for (ThreadCache** link = &own_caches; *link != nullptr;) {
    if ((*link)->partition.load(std::memory_order_acquire) == nullptr) {
      delete std::exchange(*link, (*link)->next_in_thread);
    } else {
      link = &(*link)->next_in_thread;
    }
  }
}

}  // namespace

[[gnu::tls_model("initial-exec")]] __thread CacheFront* current_cache = &always_closed;
[[gnu::tls_model("initial-exec")]] __thread ThreadCache* own_caches = nullptr;

ThreadCache* this_thread::add_cache(PartitionState& partition, std::weak_ptr<PoolCore> core,
                                    const SizeClasses& classes) noexcept {
  if (thread_is_exiting || !forks_are_handled || !arrange_retirement()) return nullptr;
  delete_abandoned_caches();
  std::unique_ptr<ThreadCache> cache(new (std::nothrow) ThreadCache);
  if (!cache || !cache->lay_out(classes, 1)) return nullptr;
  cache->partition.store(&partition, std::memory_order_relaxed);
  cache->core = std::move(core);
  cache->next_in_thread = own_caches;
  own_caches = cache.release();
  current_cache = own_caches;
  return own_caches;
}

}  // namespace rdmapool::detail
