// Mappings for the cache's tests and benchmark.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace rdmapool::testing {

inline const size_t kPage = static_cast<size_t>(getpagesize());
inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

inline void require(bool succeeded, const char* what) {
  if (succeeded) return;
  std::perror(what);
  std::abort();
}

inline char* map_pages(void* at, size_t bytes, int flags, int fd = -1) {
  void* mapped = mmap(at, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
  require(mapped != MAP_FAILED, "mmap");
  return static_cast<char*>(mapped);
}

inline void map_over(void* at, size_t bytes) {
  map_pages(at, bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
}

// False while the address is still taken.
inline bool try_map_again(void* at, size_t bytes) {
  char* mapped = map_pages(at, bytes, MAP_PRIVATE | MAP_ANONYMOUS);
  if (mapped != at) munmap(mapped, bytes);
  return mapped == at;
}

inline void unmap_and_map_again(void* at, size_t bytes) {
  require(munmap(at, bytes) == 0, "munmap");
  require(try_map_again(at, bytes), "mapping the same address again");
}

class Mapping {
 public:
  explicit Mapping(size_t bytes, int flags = MAP_PRIVATE | MAP_ANONYMOUS, int fd = -1)
      : data_(map_pages(nullptr, bytes, flags, fd)), bytes_(bytes) {}
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), bytes_(other.bytes_) {}
  ~Mapping() { unmap(); }

  char* data() const { return data_; }
  char* page(size_t index) const { return data_ + index * kPage; }
  size_t size() const { return bytes_; }

  void unmap() {
    if (data_ != nullptr) munmap(std::exchange(data_, nullptr), bytes_);
  }
  void resize(size_t bytes, int flags) {
    void* moved = mremap(data_, bytes_, bytes, flags);
    require(moved != MAP_FAILED, "mremap");
    data_ = static_cast<char*>(moved);
    bytes_ = bytes;
  }

 private:
  char* data_;
  size_t bytes_;
};

}  // namespace rdmapool::testing
