// Preloaded into a process, counts its heap allocations in the file that ALLOCATION_COUNT_FILE
// names: one native 64-bit number, which another process can read at any time.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>

extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* old, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);
}

namespace {

std::atomic<uint64_t>* allocations = nullptr;

[[gnu::constructor]] void map_count_file() {
  const char* path = std::getenv("ALLOCATION_COUNT_FILE");
  const int fd = path != nullptr ? open(path, O_RDWR | O_CREAT | O_TRUNC, 0600) : -1;
  if (fd < 0 || ftruncate(fd, sizeof *allocations) != 0) std::abort();
  void* page = mmap(nullptr, sizeof *allocations, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (page == MAP_FAILED) std::abort();
  allocations = static_cast<std::atomic<uint64_t>*>(page);
  close(fd);
}

void* counted(void* memory) {
  if (allocations != nullptr) ++*allocations;
  return memory;
}

}  // namespace

extern "C" {
void* malloc(size_t bytes) { return counted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) { return counted(__libc_calloc(count, bytes)); }
void* realloc(void* old, size_t bytes) { return counted(__libc_realloc(old, bytes)); }
void* aligned_alloc(size_t alignment, size_t bytes) {
  return counted(__libc_memalign(alignment, bytes));
}
int posix_memalign(void** memory, size_t alignment, size_t bytes) {
  *memory = aligned_alloc(alignment, bytes);
  return *memory != nullptr ? 0 : ENOMEM;
}
}
