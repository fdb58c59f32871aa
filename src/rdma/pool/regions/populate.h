#pragma once

#include <cstddef>
#include <span>

namespace rdmapool::detail {

// Less than this is faulted in by one thread.
inline constexpr size_t kPopulatePieceBytes = size_t{128} << 20;

// Faults pages in for writing, on as many threads as there are pieces and processors. They have
// ended on return. False if some pages could not be had.
bool populate(std::span<std::byte> memory) noexcept;

}  // namespace rdmapool::detail
