#include <rdmapool/memory_resource.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace rdmapool {
namespace {

// The first word of the object, in the Itanium C++ ABI.
const void* virtual_table_of(const std::pmr::memory_resource& resource) noexcept {
  const void* table = nullptr;
  std::memcpy(&table, static_cast<const void*>(&resource), sizeof table);
  return table;
}

}  // namespace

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
  // A dynamic_cast would crash on a resource that was compiled without RTTI.
  if (virtual_table_of(other) != virtual_table_of(*this)) return false;
  const auto& same = static_cast<const MemoryResource&>(other);
  return same.pool_ == pool_ && same.partition_ == partition_;
}

}  // namespace rdmapool
