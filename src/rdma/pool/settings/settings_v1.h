// PoolSettings as programs that were built against version 0.1.0 have it.
#pragma once

#include <rdmapool/settings.h>

namespace rdmapool::v1 {

struct PoolSettings {
  Strategy strategy;
  size_t region_size;
  size_t max_unused;
  size_t max_size;
  size_t preallocate;
  std::chrono::milliseconds trim_delay;
  HugePages huge_pages;
  std::optional<unsigned> numa_node;
  size_t thread_cache;
};

}  // namespace rdmapool::v1
