#include <rdmapool/buffer.h>
#include <rdmapool/slice.h>

#include <cerrno>

#include "rdma/pool/regions/address_map.h"

namespace rdmapool {

ibv_mr* RegisteredBytes::mr(DeviceId device) const noexcept {
  return detail::region_of(block_).mrs[slot(device)].load(std::memory_order_relaxed);
}

Access RegisteredBytes::access() const noexcept { return detail::region_of(block_).access; }

std::byte* Buffer::release() noexcept {
  const detail::Block held = forget();
  if (held.origin) detail::AddressMap::hold_by_address(held);
  return held.data;
}

Slice::Slice(Buffer buffer) noexcept {
  take(buffer);
  if (!*this) return;
  shared_ = detail::AddressMap::fragment_of(block());
  shared_->slices.store(1, std::memory_order_relaxed);
}

Slice::Slice(detail::Fragment* shared, detail::Block part, size_t length) noexcept
    : RegisteredBytes(part, length), shared_(shared) {
  if (shared_ != nullptr) shared_->slices.fetch_add(1, std::memory_order_relaxed);
}

Slice& Slice::operator=(Slice other) noexcept {
  reset();
  take(other);
  shared_ = std::exchange(other.shared_, nullptr);
  return *this;
}

void Slice::reset() noexcept {
  const detail::Origin origin = forget().origin;
  detail::Fragment* const shared = std::exchange(shared_, nullptr);
  if (shared != nullptr && shared->slices.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    detail::release({shared->data, origin});
  }
}

Result<Slice> Slice::subslice(size_t offset, size_t length) const noexcept {
  if (offset > size() || length > size() - offset) {
    return Error::fixed(ERANGE, "the range ends past the slice; lower its offset or length");
  }
  return Slice(shared_, {data() + offset, block().origin}, length);
}

}  // namespace rdmapool
