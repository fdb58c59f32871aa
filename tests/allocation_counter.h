// Replaces operator new with one that counts. Include it in one file of a program, and not under
// a sanitizer, which has an allocator of its own.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <new>

inline thread_local size_t heap_allocations = 0;

void* operator new(size_t bytes) {
  ++heap_allocations;
  if (void* memory = std::malloc(std::max<size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
