#include <rdmapool/memory_resource.h>

#include <algorithm>
#include <new>

namespace rdmapool {

void* MemoryResource::do_allocate(size_t bytes, size_t alignment) {
  auto buffer = pool_->allocate(std::max<size_t>(bytes, 1),
                                {.alignment = alignment, .partition = partition_});
  if (!buffer) throw std::bad_alloc();
  return buffer->release();
}

void MemoryResource::do_deallocate(void* address, size_t /*bytes*/, size_t /*alignment*/) {
  // The interface has no way to report an address that the pool refuses.
  static_cast<void>(pool_->free(address));
}

bool MemoryResource::do_is_equal(const std::pmr::memory_resource& other) const noexcept {
  const auto* same = dynamic_cast<const MemoryResource*>(&other);
  return same != nullptr && same->pool_ == pool_ && same->partition_ == partition_;
}

}  // namespace rdmapool
