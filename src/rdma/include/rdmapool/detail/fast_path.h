// The part of the pool that is compiled into its callers: taking a buffer from the calling
// thread's cache, and putting one back. Nothing here is for programs to use. The layouts are part
// of the shared library's binary interface.
#pragma once

#include <rdmapool/keys.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace rdmapool::detail {

inline constexpr size_t kGranuleBytes = 64;
inline constexpr size_t kPageBytes = 4096;
inline constexpr size_t kLargestCachedBytes = size_t{2} << 20;
inline constexpr size_t kSizeClasses = 96;  // Class 0 is never cached.

// Numbers the sizes from 1 to kLargestCachedBytes: by granule up to a page, then by page.
constexpr size_t size_step(size_t bytes) noexcept {
  const size_t by_granule = (bytes - 1) / kGranuleBytes;
  const size_t by_page = (bytes - 1) / kPageBytes + (kPageBytes / kGranuleBytes - 1);
  return by_granule < by_page ? by_granule : by_page;
}
inline constexpr size_t kSizeSteps = size_step(kLargestCachedBytes) + 1;

struct PartitionState;

// What a buffer reads of its region.
struct RegionFront {
  PartitionState* partition = nullptr;
  std::atomic<LocalKey> lkeys[kMaxDevices] = {};
  std::atomic<RemoteKey> rkeys[kMaxDevices] = {};
};

enum class Holder : uint8_t {
  kPool,     // Free, or in a thread's cache.
  kHandle,   // A Buffer, or slices.
  kAddress,  // The program, which will free it by address.
};

// A run of bytes in a region. It fills a cache line, so that threads never share one.
struct alignas(64) Fragment {
  std::byte* data = nullptr;
  RegionFront* region = nullptr;
  Fragment* next = nullptr;  // In a cache's bin, or a free list.
  std::atomic<Holder> holder{Holder::kPool};
  uint8_t size_class = 0;
  bool is_free = false;  // This and the fields after `slices` are under the pool's lock.
  std::atomic<uint32_t> slices{0};
  size_t bytes = 0;
  Fragment* previous = nullptr;  // In a free list.
  Fragment* below = nullptr;     // The neighbours in the region.
  Fragment* above = nullptr;
};

// One thread's stacks of fragments for one partition.
//
// The owner uses no lock and no atomic read-modify-write: it sets `inside`, then reads `open_for`.
// A thread that drains the cache clears `open_for`, makes every thread pass a memory barrier with
// membarrier(2), then waits for `inside` to clear. One of the two always sees the other.
struct CacheFront {
  struct Bin {
    Fragment* top = nullptr;
    std::atomic<uint32_t> room{0};  // Atomic only so that statistics can read it.
    uint32_t capacity = 0;          // Under the pool's lock.
  };

  bool enter(const void* key) noexcept {
    inside.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return open_for.load(std::memory_order_acquire) == key;
  }
  void leave() noexcept { inside.store(false, std::memory_order_release); }

  Fragment* pop(size_t size_class) noexcept {
    Bin& bin = bins[size_class];
    Fragment* fragment = bin.top;
    if (fragment == nullptr) [[unlikely]] {
      return nullptr;
    }
    bin.top = fragment->next;
    bin.room.store(bin.room.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    return fragment;
  }

  bool push(Fragment* fragment) noexcept {
    Bin& bin = bins[fragment->size_class];
    const uint32_t room = bin.room.load(std::memory_order_relaxed);
    if (room == 0) [[unlikely]] {
      return false;
    }
    fragment->next = bin.top;
    bin.top = fragment;
    bin.room.store(room - 1, std::memory_order_relaxed);
    return true;
  }

  std::atomic<const void*> open_for{nullptr};  // The partition, while the cache is open.
  std::atomic<bool> inside{false};
  Bin bins[kSizeClasses];
  uint8_t class_of_step[kSizeSteps] = {};
};

// The cache that this thread used last. Never null: at first, one that is always closed.
extern __thread CacheFront* current_cache __attribute__((tls_model("initial-exec")));

// Null if the pool itself must be asked.
inline Fragment* take_cached(const PartitionState* partition, size_t bytes,
                             Holder holder) noexcept {
  if (bytes - 1 >= kLargestCachedBytes) [[unlikely]] {
    return nullptr;
  }
  CacheFront* cache = current_cache;
  Fragment* fragment = nullptr;
  if (cache->enter(partition)) [[likely]] {
    fragment = cache->pop(cache->class_of_step[size_step(bytes)]);
  }
  cache->leave();
  if (fragment != nullptr) [[likely]] {
    fragment->holder.store(holder, std::memory_order_relaxed);
  }
  return fragment;
}

void release_slowly(Fragment* fragment) noexcept;

inline void release(Fragment* fragment) noexcept {
  const PartitionState* partition = fragment->region->partition;
  fragment->holder.store(Holder::kPool, std::memory_order_relaxed);
  CacheFront* cache = current_cache;
  const bool kept = cache->enter(partition) && cache->push(fragment);
  cache->leave();
  if (!kept) [[unlikely]] {
    release_slowly(fragment);
  }
}

}  // namespace rdmapool::detail
