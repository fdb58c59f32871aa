// Shared ownership of a buffer.
#pragma once

#include <rdmapool/buffer.h>
#include <rdmapool/result.h>

#include <cerrno>

namespace rdmapool {

// Part of a buffer, which returns to its pool with its last slice. Nothing is allocated.
//
// Threads: slices of one buffer may be copied and destroyed on different threads.
class Slice : public RegisteredBytes {
 public:
  Slice() noexcept = default;
  // The whole buffer.
  explicit Slice(Buffer buffer) noexcept {
    take(buffer);
    if (*this) fragment()->slices.store(1, std::memory_order_relaxed);
  }

  Slice(const Slice& other) noexcept : RegisteredBytes(other) { share(); }
  Slice(Slice&& other) noexcept { take(other); }
  Slice& operator=(Slice other) noexcept {
    drop(take(other));
    return *this;
  }
  ~Slice() { drop(fragment()); }

  void reset() noexcept { drop(forget()); }

  Result<Slice> subslice(size_t offset, size_t length) const noexcept {
    if (offset > size() || length > size() - offset) {
      return Error::fixed(ERANGE, "the range ends past the slice; lower its offset or length");
    }
    return Slice(fragment(), data() + offset, length);
  }

 private:
  Slice(detail::Fragment* held, std::byte* start, size_t length) noexcept
      : RegisteredBytes(held, start, length) {
    share();
  }

  void share() noexcept {
    if (*this) fragment()->slices.fetch_add(1, std::memory_order_relaxed);
  }

  static void drop(detail::Fragment* held) noexcept {
    if (held != nullptr && held->slices.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      detail::release(held);
    }
  }
};

}  // namespace rdmapool
