// The ways in which a program can release or replace pages.
#pragma once

#include "tests/rdma/cache/memory.h"

namespace rdmapool::testing {

// Each leaves the range mapped, with other pages behind it. The page before it must be mapped too.
struct Replacement {
  const char* name;
  void (*apply)(char* at, size_t bytes);
};

inline void move_pages(char* from, char* to, size_t bytes, int flags = 0) {
  require(mremap(from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to, "mremap");
}

inline const Replacement kReplacements[] = {
    {"munmap", [](char* at, size_t bytes) { unmap_and_map_again(at, bytes); }},
    {"MAP_FIXED", [](char* at, size_t bytes) { map_over(at, bytes); }},
    {"MADV_DONTNEED", [](char* at, size_t bytes) { madvise(at, bytes, MADV_DONTNEED); }},
    {"MADV_FREE", [](char* at, size_t bytes) { madvise(at, bytes, MADV_FREE); }},
    {"mremap away",
     [](char* at, size_t bytes) {
       const Mapping target(bytes);
       move_pages(at, target.data(), bytes);
       map_over(at, bytes);
     }},
    {"mremap onto",
     [](char* at, size_t bytes) {
       move_pages(map_pages(nullptr, bytes, MAP_PRIVATE | MAP_ANONYMOUS), at, bytes);
     }},
    {"MREMAP_DONTUNMAP",
     [](char* at, size_t bytes) {
       const Mapping target(bytes);
       move_pages(at, target.data(), bytes, MREMAP_DONTUNMAP);
     }},
    {"mremap shrinking",
     [](char* at, size_t bytes) {
       require(mremap(at - kPage, bytes + kPage, kPage, 0) != MAP_FAILED, "mremap");
       map_over(at, bytes);
     }},
};

}  // namespace rdmapool::testing
