#pragma once

#include <cstddef>
#include <string>

namespace rdmapool::detail {

// MemoryLimits::available_bytes, from the proc and sys folders under `root`.
size_t available_memory_bytes(const std::string& root);

}  // namespace rdmapool::detail
