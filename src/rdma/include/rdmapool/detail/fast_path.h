// The part of the pool that is compiled into its callers: taking a buffer from the calling
// thread's cache, and putting one back. Nothing here is for programs to use. The layouts are part
// of the shared library's binary interface: change one, and the loader refuses older programs.
#pragma once

#include <rdmapool/keys.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace rdmapool::detail {

inline constexpr size_t kGranuleBytes = 64;
inline constexpr size_t kPageBytes = 4096;
inline constexpr size_t kLargestCachedBytes = size_t{2} << 20;
inline constexpr size_t kSizeClasses = 64;  // Class 0 is never cached.

// Numbers the sizes from 1 to kLargestCachedBytes: by granule up to a page, then by page.
constexpr size_t size_step(size_t bytes) noexcept {
  const size_t by_granule = (bytes - 1) / kGranuleBytes;
  const size_t by_page = (bytes - 1) / kPageBytes + (kPageBytes / kGranuleBytes - 1);
  return by_granule < by_page ? by_granule : by_page;
}
inline constexpr size_t kSizeSteps = size_step(kLargestCachedBytes) + 1;

struct PartitionState;

// What a buffer reads of its region.
struct alignas(kSizeClasses) RegionFront {
  // Its partition while its blocks may be cached. Otherwise an address that no cache is open for.
  std::atomic<const void*> partition{this};
  std::atomic<LocalKey> lkeys[kMaxDevices] = {};
  std::atomic<RemoteKey> rkeys[kMaxDevices] = {};
};

// A region's address, with a buffer's size class in the bits that alignment leaves free.
class Origin {
 public:
  Origin() noexcept = default;
  Origin(const RegionFront* region, size_t size_class) noexcept
      : bits_(reinterpret_cast<uintptr_t>(region) | size_class) {}

  explicit operator bool() const noexcept { return bits_ != 0; }
  const RegionFront* region() const noexcept {
    return reinterpret_cast<const RegionFront*>(bits_ & ~(kSizeClasses - 1));
  }
  size_t size_class() const noexcept { return bits_ & (kSizeClasses - 1); }

 private:
  uintptr_t bits_ = 0;
};

// All that is needed to use a buffer and to cache it again. The pool's record of the buffer is not
// touched for either, which with many live buffers would be a cache miss each time.
struct Block {
  std::byte* data = nullptr;
  Origin origin;
};

// A stack of blocks of one size class.
struct Bin {
  bool pop(Block& block) noexcept {
    Block* const above = top.load(std::memory_order_relaxed);
    if (above == bottom) [[unlikely]] {
      return false;
    }
    top.store(above - 1, std::memory_order_relaxed);
    block = above[-1];
    return true;
  }

  bool push(Block block) noexcept {
    Block* const slot = top.load(std::memory_order_relaxed);
    if (slot == limit) [[unlikely]] {
      return false;
    }
    top.store(slot + 1, std::memory_order_relaxed);
    *slot = block;
    return true;
  }

  std::atomic<Block*> top{nullptr};  // Atomic only so that statistics can read it.
  Block* bottom = nullptr;
  Block* limit = nullptr;  // Changed under the pool's lock.
};

// One thread's bins for one partition.
//
// The owner uses no lock and no atomic read-modify-write: it sets `inside`, then reads `open_for`.
// A thread that drains the cache clears `open_for`, makes every thread pass a memory barrier with
// membarrier(2), then waits for `inside` to clear. One of the two always sees the other.
struct CacheFront {
  bool enter(const void* key) noexcept {
    inside.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return open_for.load(std::memory_order_acquire) == key;
  }
  void leave() noexcept { inside.store(false, std::memory_order_release); }

  std::atomic<const void*> open_for{nullptr};  // The partition, while the cache is open.
  std::atomic<bool> inside{false};
  Bin bins[kSizeClasses];
  uint8_t class_of_step[kSizeSteps] = {};
};

// The cache that this thread used last. Never null: at first, one that is always closed.
extern __thread CacheFront* current_cache __attribute__((tls_model("initial-exec")));

// False if the pool itself must be asked.
inline bool take_cached(const PartitionState* partition, size_t bytes, Block& block) noexcept {
  if (bytes - 1 >= kLargestCachedBytes) [[unlikely]] {
    return false;
  }
  CacheFront* cache = current_cache;
  Bin& bin = cache->bins[cache->class_of_step[size_step(bytes)]];
  const bool taken = cache->enter(partition) && bin.pop(block);
  cache->leave();
  return taken;
}

void release_slowly(Block block) noexcept;

inline void release(Block block) noexcept {
  const void* partition = block.origin.region()->partition.load(std::memory_order_relaxed);
  CacheFront* cache = current_cache;
  const bool kept = cache->enter(partition) && cache->bins[block.origin.size_class()].push(block);
  cache->leave();
  if (!kept) [[unlikely]] {
    release_slowly(block);
  }
}

}  // namespace rdmapool::detail
