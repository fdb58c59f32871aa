// A pool of registered memory. docs/library/pool.md is the manual.
#pragma once

#include <rdmapool/access.h>
#include <rdmapool/buffer.h>
#include <rdmapool/keys.h>
#include <rdmapool/result.h>
#include <rdmapool/settings.h>
#include <rdmapool/stats.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace rdmapool {

class ProtectionDomain;
class Registrar;

namespace detail {
class PoolCore;
class WaitQueue;
}  // namespace detail

inline constexpr size_t kMaxPartitions = 64;

struct AllocateOptions {
  // A power of two. Buffers are aligned to 64 B at least: see PoolSettings::page_align.
  size_t alignment = 0;
  bool zeroed = false;
  Partition partition{};
};

struct PartitionLimits {
  // Registered at once, and never released or given to another partition.
  size_t reserve = 0;
  // The cap on the partition's own regions. The pool's cap holds too.
  size_t max_size = SIZE_MAX;
};

// Memory of the caller's, to be a region. It must stay until its partition or the pool has gone.
struct CallerMemory {
  // Whole pages. For a dma-buf these only name the memory: give the device's own pointer, or
  // reserve addresses with mmap and PROT_NONE.
  std::span<std::byte> range;
  int dma_buf = -1;  // A descriptor that stays open, or -1 for ordinary memory.
  uint64_t dma_buf_offset = 0;
};

// A place in a pool's queue.
//
// Ownership: it must live from Pool::wait until on_ready is called or Pool::cancel returns true.
// The pool does not touch it after that, so on_ready may destroy it or wait again.
class Waiter {
 public:
  Waiter() noexcept = default;
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  virtual ~Waiter() = default;

  // Runs on any thread, perhaps inside wait() or a Buffer's destructor, with no pool lock held.
  virtual void on_ready(Result<Buffer> buffer) noexcept = 0;

 private:
  friend class detail::PoolCore;
  friend class detail::WaitQueue;

  void deliver() noexcept;

  struct Place {
    Waiter* next = nullptr;
    Waiter* previous = nullptr;
    bool queued = false;
    uint32_t ticket = 0;
    size_t bytes = 0;
    AllocateOptions options;
    detail::Block granted;
    std::optional<Error> refusal;
  };
  Place place_in_pool_;
};

// Threads: every method may be called from any thread. The pool keeps no thread of its own.
// Fork: in a child, an inherited pool refuses to allocate or change, with ECHILD.
class Pool {
 public:
  // The pool works with no device attached; its memory is then not locked, and its keys are 0.
  static Result<std::unique_ptr<Pool>> create(const PoolSettings& settings,
                                              Access access = Access::kLocalWrite);

  // Destroys the pool, unless buffers are live or waited for: then EBUSY, and nothing changes.
  static Result<void> destroy(std::unique_ptr<Pool>& pool);

  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  // Waiters get ECANCELED. Live buffers stay valid, and each region goes with its last buffer.
  ~Pool();

  // Registers every region, present and future. Live buffers have their keys on return.
  Result<DeviceId> attach(std::shared_ptr<Registrar> registrar);
  Result<DeviceId> attach(std::shared_ptr<ProtectionDomain> domain);
  // Buffers stay valid, without this device's keys. An id that is not attached is ignored.
  void detach(DeviceId device) noexcept;

  // Regions of its own, never mixed with another partition's, under the pool's limits.
  Result<Partition> add_partition(Access access);
  Result<Partition> add_partition(Access access, const PartitionLimits& limits);
  // For the first partition too. ENOMEM if the pool has no room for the reserve.
  Result<void> set_limits(Partition partition, const PartitionLimits& limits);

  // A partition that has only the regions given to add_region. They do not count towards max_size,
  // and are never trimmed.
  Result<Partition> add_caller_partition(Access access);
  Result<void> add_region(Partition partition, const CallerMemory& memory);

  // Deregisters its regions, and frees its id for another. EBUSY, and nothing changes, while its
  // buffers are live or waited for. The first partition cannot be removed.
  Result<void> remove_partition(Partition partition);

  // Never waits for memory. ENOMEM at a cap and behind the partition's waiters, which allocates no
  // heap memory, or if a registration is refused. EINVAL for size 0 or bad options.
  [[gnu::always_inline]] Result<Buffer> allocate(size_t bytes) noexcept {
    if (detail::Block block; detail::take_cached(first_, bytes, block)) [[likely]] {
      return Buffer(block, bytes);
    }
    // Not returned directly, which would make the compiler keep both results in memory.
    Result<Buffer> uncached = allocate(bytes, AllocateOptions{});
    if (!uncached) return uncached.error();
    return std::move(*uncached);
  }
  Result<Buffer> allocate(size_t bytes, const AllocateOptions& options) noexcept;

  // Like allocate, but at a cap it queues, first come first served. on_ready runs exactly once
  // unless cancelled. It gets an error if waiting cannot help: a bad request, one larger than
  // max_size, or a refused registration.
  void wait(Waiter& waiter, size_t bytes, const AllocateOptions& options = {}) noexcept;
  // False if on_ready has run or will: from inside another on_ready, perhaps later on this thread.
  bool cancel(Waiter& waiter) noexcept;  // After false, the waiter must live until it has run.

  // Frees what Buffer::release gave. EINVAL, and no harm, for any other address.
  Result<void> free(void* address) noexcept;

  // The keys for any address inside a live buffer, in constant time and with no lock. EINVAL for
  // an address outside the pool's regions.
  Result<Keys> keys(const void* inside, DeviceId device = {}) const noexcept;

  // For the owner's timer, a few times in each trim_delay: takes back what threads have cached, and
  // releases the regions beyond max_unused that have been idle for trim_delay. Returns whether a
  // later tick could release more, even if the pool is not used in between.
  bool tick() noexcept { return tick(std::chrono::steady_clock::now()); }
  bool tick(std::chrono::steady_clock::time_point now) noexcept;

  // Releases every idle region but reserves and the caller's, and returns their size.
  size_t trim() noexcept;

  // Changes max_size, max_unused, preallocate, trim_delay and thread_cache; the other fields must
  // stay as they are. Under a lower max_size, regions are released as they fall idle.
  Result<void> reconfigure(const PoolSettings& settings);

  // With max_size resolved. If it was auto, it follows the number of devices and rings.
  PoolSettings settings() const;
  PoolStats stats() const noexcept;
  // Oldest first. Takes back what threads have cached, so as to be exact.
  std::vector<RegionInfo> regions() const;

 private:
  friend struct PoolInternals;

  explicit Pool(detail::PoolCore* core) noexcept;

  detail::PoolCore* core_;  // Deletes itself, once the pool and its last buffer are gone.
  detail::PartitionState* first_;
};

}  // namespace rdmapool
