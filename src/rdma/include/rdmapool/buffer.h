// A pool's buffers.
#pragma once

#include <infiniband/verbs.h>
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
  explicit operator bool() const noexcept { return fragment_ != nullptr; }

  std::byte* data() const noexcept { return data_; }
  // As requested, whatever the pool rounded it up to.
  size_t size() const noexcept { return size_; }
  std::span<std::byte> bytes() const noexcept { return {data_, size_}; }

  LocalKey lkey(DeviceId device = {}) const noexcept {
    return fragment_->region->lkeys[slot(device)].load(std::memory_order_relaxed);
  }
  RemoteKey rkey(DeviceId device = {}) const noexcept {
    return fragment_->region->rkeys[slot(device)].load(std::memory_order_relaxed);
  }
  Keys keys(DeviceId device = {}) const noexcept { return {lkey(device), rkey(device)}; }

  // The buf_index for io_uring's fixed reads and writes, given the id of a uring registrar.
  int fixed_index(DeviceId rings) const noexcept { return static_cast<int>(raw(lkey(rings))); }

  // An element's length has 32 bits, so describe 4 GiB or more in parts.
  ibv_sge sge(DeviceId device = {}) const noexcept { return sge(0, size_, device); }
  ibv_sge sge(size_t offset, size_t length, DeviceId device = {}) const noexcept {
    assert(offset <= size_ && length <= size_ - offset && length <= UINT32_MAX);
    return {reinterpret_cast<uintptr_t>(data_ + offset), static_cast<uint32_t>(length),
            raw(lkey(device))};
  }

 protected:
  RegisteredBytes() noexcept = default;
  RegisteredBytes(detail::Fragment* fragment, std::byte* data, size_t size) noexcept
      : fragment_(fragment), data_(data), size_(size) {}
  RegisteredBytes(const RegisteredBytes&) noexcept = default;
  RegisteredBytes& operator=(const RegisteredBytes&) noexcept = default;
  ~RegisteredBytes() = default;

  detail::Fragment* fragment() const noexcept { return fragment_; }

  // Makes this handle empty, and returns what it held.
  detail::Fragment* forget() noexcept {
    data_ = nullptr;
    size_ = 0;
    return std::exchange(fragment_, nullptr);
  }

  // Takes over from `other`, which may be this handle, and returns what this one held.
  detail::Fragment* take(RegisteredBytes& other) noexcept {
    std::byte* const data = other.data_;
    const size_t size = other.size_;
    detail::Fragment* const fragment = other.forget();
    data_ = data;
    size_ = size;
    return std::exchange(fragment_, fragment);
  }

 private:
  static size_t slot(DeviceId device) noexcept { return static_cast<size_t>(device) % kMaxDevices; }

  detail::Fragment* fragment_ = nullptr;
  std::byte* data_ = nullptr;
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
  ~Buffer() { give_back(fragment()); }

  void reset() noexcept { give_back(forget()); }

  // Gives up ownership. The address must go to Pool::free in the end.
  [[nodiscard]] std::byte* release() noexcept {
    detail::Fragment* const held = forget();
    if (held == nullptr) return nullptr;
    held->holder.store(detail::Holder::kAddress, std::memory_order_relaxed);
    return held->data;
  }

 private:
  friend class Pool;
  friend class Slice;
  friend class Waiter;

  Buffer(detail::Fragment* held, size_t size) noexcept : RegisteredBytes(held, held->data, size) {}

  static void give_back(detail::Fragment* held) noexcept {
    if (held != nullptr) detail::release(held);
  }
};

}  // namespace rdmapool
