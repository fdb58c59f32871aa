// Takes the kernel's file handles away from this program, as a container or a lack of privilege
// does. sandbox.cc stands in for the C library's two functions.
#pragma once

#include <atomic>
#include <cstdint>

namespace testing_local {

enum class KernelHandles : uint8_t { kFull, kCompareOnly, kUnused };

inline std::atomic<KernelHandles> kernel_handles = KernelHandles::kFull;

}  // namespace testing_local
