// Tells AddressSanitizer which of the pool's bytes are free. The symbols are weak, so this works in
// a sanitised program even if the library was built without.
#pragma once

#include <cstddef>

extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const volatile void* address, size_t bytes);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* address, size_t bytes);
}

namespace rdmapool::detail {

inline bool poisoning() noexcept { return __asan_poison_memory_region != nullptr; }

inline void poison(const void* address, size_t bytes) noexcept {
  if (poisoning()) __asan_poison_memory_region(address, bytes);
}

inline void unpoison(const void* address, size_t bytes) noexcept {
  if (poisoning()) __asan_unpoison_memory_region(address, bytes);
}

}  // namespace rdmapool::detail
