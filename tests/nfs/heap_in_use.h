#pragma once

#include <malloc.h>

#include "io/sanitizer.h"

#ifdef IO_SANITIZED
#include <sanitizer/allocator_interface.h>
#endif

namespace testing_nfs {

inline size_t heap_in_use() {
#ifdef IO_SANITIZED
  return __sanitizer_get_current_allocated_bytes();
#else
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
#endif
}

}  // namespace testing_nfs
