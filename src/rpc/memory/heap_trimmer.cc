#include "rpc/memory/heap_trimmer.h"

#include <malloc.h>

namespace rpc {

void HeapTrimmer::trim() {
  freed_bytes_ = 0;
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace rpc
