// Standard containers in registered memory.
#pragma once

#include <rdmapool/pool.h>

#include <memory_resource>

namespace rdmapool {

// Pool::keys gives the keys for any element. The pool must outlive the resource and what it has
// allocated. As the standard requires, a failure throws std::bad_alloc.
class MemoryResource final : public std::pmr::memory_resource {
 public:
  explicit MemoryResource(Pool& pool, Partition partition = {}) noexcept
      : pool_(&pool), partition_(partition) {}

 private:
  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* address, size_t bytes, size_t alignment) override;
  bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override;

  Pool* pool_;
  Partition partition_;
};

}  // namespace rdmapool
