// Linked into a copy of the server with --wrap, it writes each allocation and free of the pool to
// standard output, as "{slot, bytes},". A free has 0 bytes.
//
// Freeing is inline, so it cannot be wrapped. But under strategy=direct each free unmaps its buffer
// at once, and munmap can be.
#include <rdmapool/pool.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

namespace {

std::mutex mutex;

// The buffer in each slot, or null. Never destroyed, since threads may free during exit.
std::vector<const std::byte*>& slots() {
  static auto* const slots = new std::vector<const std::byte*>;
  return *slots;
}

void note_allocation(const rdmapool::Buffer& buffer) {
  const std::lock_guard lock(mutex);
  const size_t slot = std::ranges::find(slots(), nullptr) - slots().begin();
  slots().resize(std::max(slots().size(), slot + 1));
  slots()[slot] = buffer.data();
  std::printf("{%zu, %zu},\n", slot, buffer.size());
}

void note_unmapping(const std::byte* start, size_t bytes) {
  const std::lock_guard lock(mutex);
  for (size_t slot = 0; slot < slots().size(); ++slot) {
    if (slots()[slot] < start || slots()[slot] >= start + bytes) continue;
    slots()[slot] = nullptr;
    std::printf("{%zu, 0},\n", slot);
  }
}

}  // namespace

using rdmapool::AllocateOptions, rdmapool::Buffer, rdmapool::Pool, rdmapool::Result;

#define ALLOCATE "_ZN8rdmapool4Pool8allocateEmRKNS_15AllocateOptionsE"
#define WAIT "_ZN8rdmapool4Pool4waitERNS_6WaiterEmRKNS_15AllocateOptionsE"

Result<Buffer> real_allocate(Pool*, size_t, const AllocateOptions&) asm("__real_" ALLOCATE);
Result<Buffer> tapped_allocate(Pool*, size_t, const AllocateOptions&) asm("__wrap_" ALLOCATE);
void tapped_wait() asm("__wrap_" WAIT);
int real_munmap(void*, size_t) asm("__real_munmap");
int tapped_munmap(void*, size_t) asm("__wrap_munmap");

Result<Buffer> tapped_allocate(Pool* pool, size_t bytes, const AllocateOptions& options) {
  Result<Buffer> buffer = real_allocate(pool, bytes, options);
  if (buffer) note_allocation(*buffer);
  return buffer;
}

// What a waiter is given would be missing from the trace.
void tapped_wait() {
  std::fputs("the server had to wait for memory; raise max_size in the script `record`\n", stderr);
  std::_Exit(1);
}

int tapped_munmap(void* start, size_t bytes) {
  note_unmapping(static_cast<std::byte*>(start), bytes);
  return real_munmap(start, bytes);
}
