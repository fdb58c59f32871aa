#include "tests/bench/pool/contender.h"

#include <dlfcn.h>
#include <mimalloc.h>
#include <rdmapool/pool.h>
#include <rdmapool/rdmapool.h>
#include <rdmapool/verbs.h>
#include <ucs/datastruct/mpool.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "tests/rdma/support/reference_model.h"

// Registration costs nothing here. It is counted instead.
ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t /*iova*/,
                         unsigned /*access*/) {
  static std::atomic<uint32_t> last_key;
  const uint32_t key = ++last_key;
  return new ibv_mr{.pd = pd, .addr = addr, .length = length, .lkey = key, .rkey = key};
}

int ibv_dereg_mr(ibv_mr* mr) {
  delete mr;
  return 0;
}

namespace pool_bench {
namespace {

ibv_pd stub_pd;

[[noreturn, gnu::cold]] void give_up(const char* why) {
  std::fprintf(stderr, "bench-pool: %s\n", why);
  std::exit(1);
}

void keep(uint32_t value) { asm volatile("" : : "r"(value)); }

// An Allocator has a Handle that starts empty, and allocate(thread, handle, bytes), which returns
// the key, free(handle) and address(handle).
template <class Allocator>
class Driver final : public Contender {
 public:
  template <class... Arguments>
  explicit Driver(Workload workload, Arguments... arguments) : allocator_(arguments...) {
    for (auto& slots : slots_) slots.resize(slots_of(workload) + kSlotsBetweenThreads);
  }

  void replace(size_t thread, std::span<const Operation> operations) override {
    Handle* const slots = slots_[thread].data();
    for (const Operation operation : operations) {
      Handle& slot = slots[operation.slot];
      allocator_.free(slot);
      keep(allocator_.allocate(thread, slot, operation.bytes));
    }
  }

  void allocate(std::span<const Operation> operations) override {
    Handle* const slots = slots_[0].data();
    for (const Operation operation : operations) {
      keep(allocator_.allocate(0, slots[operation.slot], operation.bytes));
    }
  }

  void free(std::span<const Operation> operations) override {
    Handle* const slots = slots_[0].data();
    for (const Operation operation : operations) {
      allocator_.free(slots[operation.slot]);
      slots[operation.slot] = {};
    }
  }

  void touch(const Operation& operation) override {
    auto* bytes = static_cast<volatile char*>(allocator_.address(slots_[0][operation.slot]));
    for (size_t offset = 0; offset < operation.bytes; offset += 4096) bytes[offset] = 1;
  }

  std::optional<Registered> registered() const override {
    if constexpr (requires { allocator_.registered(); }) return allocator_.registered();
    return std::nullopt;
  }

 private:
  using Handle = typename Allocator::Handle;
  static constexpr size_t kSlotsBetweenThreads = 32;  // So that they share no cache line.

  Allocator allocator_;
  std::array<std::vector<Handle>, kMostThreads> slots_;
};

// The same for every pool. The cap is given so that the lock limit does not set one.
std::string settings_for(const char* strategy) {
  return std::string("max_size=4G,strategy=") + strategy;
}

class CppPool {
 public:
  using Handle = rdmapool::Buffer;

  explicit CppPool(const char* strategy) {
    const auto settings = rdmapool::parse_settings(settings_for(strategy));
    if (!settings) give_up(settings.error().message());
    auto pool = rdmapool::Pool::create(*settings);
    if (!pool) give_up(pool.error().message());
    pool_ = std::move(*pool);
    const auto device = pool_->attach(rdmapool::ProtectionDomain::borrow(&stub_pd));
    if (!device) give_up(device.error().message());
  }

  [[gnu::always_inline]] uint32_t allocate(size_t /*thread*/, Handle& handle, size_t bytes) {
    auto buffer = pool_->allocate(bytes);
    if (!buffer) give_up(buffer.error().message());
    handle = std::move(*buffer);
    return raw(handle.lkey());
  }
  static void free(Handle& handle) { handle.reset(); }
  static void* address(const Handle& handle) { return handle.data(); }

  Registered registered() const {
    const rdmapool::PoolStats stats = pool_->stats();
    return {stats.peak_registered_bytes, stats.registrations};
  }

 private:
  std::unique_ptr<rdmapool::Pool> pool_;
};

class CPool {
 public:
  using Handle = void*;

  CPool() {
    const std::string settings = settings_for("fit");
    if (rdmapool_create(&stub_pd, IBV_ACCESS_LOCAL_WRITE, settings.c_str(), &pool_) != 0) {
      give_up(rdmapool_last_error());
    }
  }

  uint32_t allocate(size_t /*thread*/, Handle& handle, size_t bytes) {
    rdmapool_buffer buffer;
    if (rdmapool_alloc(pool_, bytes, &buffer) != 0) give_up(rdmapool_last_error());
    handle = buffer.addr;
    return buffer.lkey;
  }
  void free(Handle handle) {
    if (handle != nullptr && rdmapool_free(pool_, handle) != 0) give_up(rdmapool_last_error());
  }
  static void* address(Handle handle) { return handle; }

  Registered registered() const {
    rdmapool_stats stats{};
    rdmapool_get_stats(pool_, &stats, sizeof stats);
    return {stats.peak_registered_bytes, stats.registrations};
  }

 private:
  rdmapool_pool* pool_ = nullptr;
};

// Each library's own functions, whichever of them is the process's malloc.
class Malloc {
 public:
  using Handle = void*;

  Malloc(void* (*allocator)(size_t), void (*deallocator)(void*))
      : malloc_(allocator), free_(deallocator) {}
  explicit Malloc(const char* library)
      : Malloc(symbol<void*(size_t)>(library, "malloc"), symbol<void(void*)>(library, "free")) {}

  uint32_t allocate(size_t /*thread*/, Handle& handle, size_t bytes) {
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

// It has one size and no locking, so each thread has a pool of the workload's largest size. The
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
    for (Padded& padded : pools_) {
      if (ucs_mpool_init(&padded.pool, 0, kHeaderBytes + bytes, kHeaderBytes, 64, kElementsInChunk,
                         UINT32_MAX, &operations, "bench") != UCS_OK) {
        give_up("ucs_mpool_init failed");
      }
    }
  }

  uint32_t allocate(size_t thread, Handle& handle, size_t /*bytes*/) {
    handle = ucs_mpool_get(&pools_[thread].pool);
    if (handle == nullptr) give_up("ucs_mpool_get failed");
    return *static_cast<uint32_t*>(handle);
  }
  static void free(Handle handle) {
    if (handle != nullptr) ucs_mpool_put(handle);
  }
  static void* address(Handle handle) { return static_cast<char*>(handle) + kHeaderBytes; }

 private:
  static constexpr size_t kHeaderBytes = 8;
  struct alignas(128) Padded {
    ucs_mpool_t pool;
  };
  Padded pools_[kMostThreads]{};
};

// Its addresses are made up, and it never gives a region back.
class LockedModel {
 public:
  using Handle = uintptr_t;

  uint32_t allocate(size_t /*thread*/, Handle& handle, size_t bytes) {
    const size_t unit = bytes < 4096 ? 64 : 4096;
    bytes = (bytes + unit - 1) / unit * unit;
    const std::lock_guard lock(mutex_);
    auto place = model_.find(bytes, unit);
    if (!place) {
      place = ++regions_ * kRegionBytes;
      model_.add_region(*place, kRegionBytes, regions_);
    }
    handle = *place;
    return model_.occupy(handle, bytes)->key;
  }
  void free(Handle handle) {
    const std::lock_guard lock(mutex_);
    if (handle != 0) model_.release(handle);
  }
  static void* address(Handle /*handle*/) { give_up("the model's memory cannot be touched"); }

  Registered registered() const { return {regions_ * kRegionBytes, regions_}; }

 private:
  static constexpr size_t kRegionBytes = size_t{1} << 20;

  std::mutex mutex_;
  rdmapool::testing::ReferenceModel model_;
  uint32_t regions_ = 0;
};

template <class Allocator, class... Arguments>
std::unique_ptr<Contender> drive(Workload workload, Arguments... arguments) {
  return std::make_unique<Driver<Allocator>>(workload, arguments...);
}

std::unique_ptr<Contender> drive_ucs_mpool(Workload workload) {
  if (workload == Workload::kFixed) return drive<UcsMpool>(workload, size_t{4096});
  if (workload == Workload::kMany) return drive<UcsMpool>(workload, size_t{1024});
  return nullptr;
}

// A region for each of 131,072 live buffers would pass the kernel's limit on mappings.
std::unique_ptr<Contender> drive_direct(Workload workload) {
  return workload == Workload::kMany ? nullptr : drive<CppPool>(workload, "direct");
}

constexpr Entrant kEntrants[] = {
    {"fit", [](Workload w) { return drive<CppPool>(w, "fit"); }},
    {"fit, from C", [](Workload w) { return drive<CPool>(w); }},
    {"buddy", [](Workload w) { return drive<CppPool>(w, "buddy"); }},
    {"jemalloc strategy", [](Workload w) { return drive<CppPool>(w, "jemalloc"); }},
    {"direct", drive_direct},
    {"reference model", [](Workload w) { return drive<LockedModel>(w); }},
    {"glibc", [](Workload w) { return drive<Malloc>(w, "libc.so.6"); }},
    {"mimalloc", [](Workload w) { return drive<Malloc>(w, mi_malloc, mi_free); }},
    {"jemalloc", [](Workload w) { return drive<Malloc>(w, "libjemalloc.so.2"); }},
    {"ucs_mpool", drive_ucs_mpool},
};

}  // namespace

std::span<const Entrant> entrants() { return kEntrants; }

}  // namespace pool_bench
