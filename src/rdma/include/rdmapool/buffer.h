// A pool's buffers.
#pragma once

#include <infiniband/verbs.h>
#include <rdmapool/access.h>
#include <rdmapool/detail/fast_path.h>
#include <rdmapool/keys.h>

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace rdmapool {

// Bytes of registered memory, and their keys: what Buffer and Slice have in common.
//
// Keys need a handle that is not empty. They are 0 for a device that is not attached.
class RegisteredBytes {
 public:
  explicit operator bool() const noexcept { return static_cast<bool>(block_.origin); }

  std::byte* data() const noexcept { return block_.data; }
  // As requested, whatever the pool rounded it up to.
  size_t size() const noexcept { return size_; }
  std::span<std::byte> bytes() const noexcept { return {block_.data, size_}; }

  LocalKey lkey(DeviceId device = {}) const noexcept {
    return block_.origin.region()->lkeys[slot(device)].load(std::memory_order_relaxed);
  }
  RemoteKey rkey(DeviceId device = {}) const noexcept {
    return block_.origin.region()->rkeys[slot(device)].load(std::memory_order_relaxed);
  }
  Keys keys(DeviceId device = {}) const noexcept { return {lkey(device), rkey(device)}; }

  // The registration of the whole region, and its access, for binding a memory window. It stays the
  // pool's. Null unless the device is a protection domain.
  ibv_mr* mr(DeviceId device = {}) const noexcept;
  Access access() const noexcept;

  // The buf_index for io_uring's fixed reads and writes, given the id of a uring registrar.
  int fixed_index(DeviceId rings) const noexcept { return static_cast<int>(raw(lkey(rings))); }

  // An element's length has 32 bits, so describe 4 GiB or more in parts.
  ibv_sge sge(DeviceId device = {}) const noexcept { return sge(0, size_, device); }
  ibv_sge sge(size_t offset, size_t length, DeviceId device = {}) const noexcept {
    assert(offset <= size_ && length <= size_ - offset && length <= UINT32_MAX);
    return {reinterpret_cast<uintptr_t>(block_.data + offset), static_cast<uint32_t>(length),
            raw(lkey(device))};
  }

 protected:
  RegisteredBytes() noexcept = default;
  RegisteredBytes(detail::Block block, size_t size) noexcept : block_(block), size_(size) {}
  RegisteredBytes(const RegisteredBytes&) noexcept = default;
  RegisteredBytes& operator=(const RegisteredBytes&) noexcept = default;
  ~RegisteredBytes() = default;

  detail::Block block() const noexcept { return block_; }

  // Makes this handle empty, and returns what it held.
  detail::Block forget() noexcept {
    size_ = 0;
    return std::exchange(block_, {});
  }

  // Takes over from `other`, which may be this handle, and returns what this one held.
  detail::Block take(RegisteredBytes& other) noexcept {
    const size_t size = other.size_;
    const detail::Block taken = other.forget();
    size_ = size;
    return std::exchange(block_, taken);
  }

 private:
  static size_t slot(DeviceId device) noexcept { return static_cast<size_t>(device) % kMaxDevices; }

  detail::Block block_;
  size_t size_ = 0;
};

// Sole ownership of registered memory, which returns to its pool on destruction.
//
// Threads: may be moved to, and freed on, any thread. Freeing may run a Waiter's on_ready.
// Ownership: keep it until the device has completed, or flushed, every request that names it.
class Buffer : public RegisteredBytes {
 public:
  Buffer() noexcept = default;
  Buffer(Buffer&& other) noexcept { take(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    give_back(take(other));
    return *this;
  }
  ~Buffer() { give_back(block()); }

  void reset() noexcept { give_back(forget()); }

  // Gives up ownership. The address must go to Pool::free in the end.
  [[nodiscard]] std::byte* release() noexcept;

 private:
  friend class Pool;
  friend class Waiter;

  Buffer(detail::Block held, size_t size) noexcept : RegisteredBytes(held, size) {}

  static void give_back(detail::Block held) noexcept {
    if (held.origin) detail::release(held);
  }
};

}  // namespace rdmapool
