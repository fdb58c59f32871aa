// Each allocator in the form that the timed loops are compiled for. It has a Handle that starts
// empty; allocate(turn, handle, bytes), which returns the key; free(handle); and address(handle).
// `turn` counts operations, and picks the partition where there are two.
#pragma once

#include <dlfcn.h>
#include <rdmapool/pool.h>
#include <rdmapool/rdmapool.h>
#include <ucs/datastruct/mpool.h>

#include <mutex>

#include "tests/bench/pool/contender.h"
#include "tests/bench/pool/process.h"
#include "tests/bench/pool/stub_device.h"
#include "tests/rdma/support/reference_model.h"

namespace pool_bench {

class CppPool {
 public:
  using Handle = rdmapool::Buffer;

  explicit CppPool(const std::string& settings) : pool_(make_pool(settings)) {}

  [[gnu::always_inline]] uint32_t allocate(size_t /*turn*/, Handle& handle, size_t bytes) {
    auto buffer = pool_->allocate(bytes);
    if (!buffer) give_up(buffer.error().message());
    handle = std::move(*buffer);
    return raw(handle.lkey());
  }
  [[gnu::always_inline]] static void free(Handle& handle) { handle.reset(); }
  static void* address(const Handle& handle) { return handle.data(); }

  PoolCounters counters() const {
    const rdmapool::PoolStats stats = pool_->stats();
    return {stats.peak_registered_bytes, stats.registrations, stats.cache_drains};
  }

 protected:
  rdmapool::Pool& pool() { return *pool_; }

 private:
  std::unique_ptr<rdmapool::Pool> pool_;
};

class CppPartitions : public CppPool {
 public:
  explicit CppPartitions(const std::string& settings) : CppPool(settings) {
    using rdmapool::Access;
    const auto added = pool().add_partition(Access::kLocalWrite | Access::kRemoteWrite);
    if (!added) give_up(added.error().message());
    partitions_[1] = *added;
  }

  [[gnu::always_inline]] uint32_t allocate(size_t turn, Handle& handle, size_t bytes) {
    auto buffer = pool().allocate(bytes, {.partition = partitions_[turn % 2]});
    if (!buffer) give_up(buffer.error().message());
    handle = std::move(*buffer);
    return raw(handle.lkey());
  }

 private:
  rdmapool::Partition partitions_[2] = {};
};

class CPool {
 public:
  using Handle = void*;

  explicit CPool(const std::string& settings) {
    check(rdmapool_create(stub_domain(), IBV_ACCESS_LOCAL_WRITE, settings.c_str(), &pool_));
  }

  uint32_t allocate(size_t /*turn*/, Handle& handle, size_t bytes) {
    rdmapool_buffer buffer;
    check(rdmapool_alloc(pool_, bytes, &buffer));
    handle = buffer.addr;
    return buffer.lkey;
  }
  void free(Handle handle) {
    if (handle != nullptr) check(rdmapool_free(pool_, handle));
  }
  static void* address(Handle handle) { return handle; }

  // The released rdmapool_stats does not count drains.
  PoolCounters counters() const {
    rdmapool_stats stats{};
    check(rdmapool_get_stats(pool_, &stats, sizeof stats));
    return {stats.peak_registered_bytes, stats.registrations};
  }

 protected:
  static void check(int status) {
    if (status != 0) give_up(rdmapool_last_error());
  }
  rdmapool_pool* pool() { return pool_; }

 private:
  rdmapool_pool* pool_ = nullptr;  // It lasts as long as the workload's process.
};

#ifdef RDMAPOOL_FIRST_PARTITION
class CPartitions : public CPool {
 public:
  explicit CPartitions(const std::string& settings) : CPool(settings) {
    check(rdmapool_add_partition(pool(), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, 0,
                                 SIZE_MAX, &partitions_[1]));
  }

  uint32_t allocate(size_t turn, Handle& handle, size_t bytes) {
    rdmapool_buffer buffer;
    check(rdmapool_alloc_in(pool(), partitions_[turn % 2], bytes, 0, 0, &buffer));
    handle = buffer.addr;
    return buffer.lkey;
  }

 private:
  unsigned partitions_[2] = {RDMAPOOL_FIRST_PARTITION};
};
#endif

// Each library's own functions, whichever of them is the process's malloc.
class Malloc {
 public:
  using Handle = void*;

  Malloc(void* (*allocator)(size_t), void (*deallocator)(void*))
      : malloc_(allocator), free_(deallocator) {}
  explicit Malloc(const char* library)
      : Malloc(symbol<void*(size_t)>(library, "malloc"), symbol<void(void*)>(library, "free")) {}

  uint32_t allocate(size_t /*turn*/, Handle& handle, size_t bytes) {
    handle = malloc_(bytes);
    if (handle == nullptr) give_up("malloc failed");
    return 0;
  }
  void free(Handle handle) { free_(handle); }
  static void* address(Handle handle) { return handle; }

 private:
  template <class Function>
  static Function* symbol(const char* library, const char* name) {
    void* loaded = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
    if (loaded == nullptr) give_up("an allocator's library is not linked in");
    return reinterpret_cast<Function*>(dlsym(loaded, name));
  }

  void* (*malloc_)(size_t);
  void (*free_)(void*);
};

// It has one size and no locking, so it runs on one thread, with the workload's largest size. The
// key lies in front of each element, where UCX's transports keep theirs.
class UcsMpool {
 public:
  using Handle = void*;

  explicit UcsMpool(size_t bytes) {
    constexpr unsigned kElementsInChunk = 256;
    static ucs_mpool_ops_t operations{.chunk_alloc = ucs_mpool_chunk_mmap,
                                      .chunk_release = ucs_mpool_chunk_munmap,
                                      .obj_init = [](ucs_mpool_t*, void* element, void*) {
                                        *static_cast<uint32_t*>(element) = 1;
                                      }};
    if (ucs_mpool_init(&pool_, 0, kHeaderBytes + bytes, kHeaderBytes, 64, kElementsInChunk,
                       UINT32_MAX, &operations, "bench") != UCS_OK) {
      give_up("ucs_mpool_init failed");
    }
  }

  uint32_t allocate(size_t /*turn*/, Handle& handle, size_t /*bytes*/) {
    handle = ucs_mpool_get(&pool_);
    if (handle == nullptr) give_up("ucs_mpool_get failed");
    return *static_cast<uint32_t*>(handle);
  }
  static void free(Handle handle) {
    if (handle != nullptr) ucs_mpool_put(handle);
  }
  static void* address(Handle handle) { return static_cast<char*>(handle) + kHeaderBytes; }

 private:
  static constexpr size_t kHeaderBytes = 8;
  ucs_mpool_t pool_{};
};

// Its addresses are made up, and it never gives a region back.
class LockedModel {
 public:
  using Handle = uintptr_t;

  uint32_t allocate(size_t /*turn*/, Handle& handle, size_t bytes) {
    const size_t unit = bytes < 4096 ? 64 : 4096;
    bytes = (bytes + unit - 1) / unit * unit;
    const std::lock_guard lock(mutex_);
    auto place = model_.find(bytes, unit);
    if (!place) {
      const size_t region_bytes = (bytes + kMiB - 1) / kMiB * kMiB;
      place = kMiB + registered_bytes_;
      model_.add_region(*place, region_bytes, ++regions_);
      registered_bytes_ += region_bytes;
    }
    handle = *place;
    return model_.occupy(handle, bytes)->key;
  }
  void free(Handle handle) {
    const std::lock_guard lock(mutex_);
    if (handle != 0) model_.release(handle);
  }
  static void* address(Handle /*handle*/) { give_up("the model's memory cannot be touched"); }

  PoolCounters counters() const { return {registered_bytes_, regions_}; }

 private:
  std::mutex mutex_;
  rdmapool::testing::ReferenceModel model_;
  size_t registered_bytes_ = 0;
  uint32_t regions_ = 0;
};

// Shows what the loop and the clock cost.
struct NoAllocator {
  using Handle = uint32_t;

  static uint32_t allocate(size_t /*turn*/, Handle& handle, size_t bytes) {
    return handle = static_cast<uint32_t>(bytes);
  }
  static void free(Handle /*handle*/) {}
  static void* address(Handle /*handle*/) { give_up("the empty loop has no memory to touch"); }
};

}  // namespace pool_bench
