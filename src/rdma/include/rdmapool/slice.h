// Shared ownership of a buffer.
#pragma once

#include <rdmapool/buffer.h>
#include <rdmapool/result.h>

namespace rdmapool {

namespace detail {
struct Fragment;
}

// Part of a buffer, which returns to its pool with its last slice. Nothing is allocated.
//
// Threads: slices of one buffer may be copied and destroyed on different threads.
class Slice : public RegisteredBytes {
 public:
  Slice() noexcept = default;
  // The whole buffer.
  explicit Slice(Buffer buffer) noexcept;

  Slice(const Slice& other) noexcept : Slice(other.shared_, other.block(), other.size()) {}
  Slice(Slice&& other) noexcept : shared_(std::exchange(other.shared_, nullptr)) { take(other); }
  Slice& operator=(Slice other) noexcept;
  ~Slice() { reset(); }

  void reset() noexcept;

  // ERANGE if the range ends past this slice.
  Result<Slice> subslice(size_t offset, size_t length) const noexcept;

 private:
  Slice(detail::Fragment* shared, detail::Block part, size_t length) noexcept;

  detail::Fragment* shared_ = nullptr;  // Counts the slices.
};

}  // namespace rdmapool
